"""Unmodified third-party models in portable mode."""

import pytest
import torch
from support.assertions import assert_same_bits
from support.generators import call_with_seed
from support.gpt2 import TOKEN_IDS, assert_same_weights, build_gpt2, train_gpt2

import gpurand


@pytest.mark.gpu
def test_gpt2_weights_and_losses_match_on_cpu_and_gpu():
    # Control: without portable mode, the losses depend on the device.
    difference = call_with_seed(train_gpt2, "cuda") - call_with_seed(train_gpt2, "cpu")
    assert difference.abs().max() > 1e-2
    with gpurand.use_portable():
        assert_same_weights(call_with_seed(build_gpt2, "cuda"), call_with_seed(build_gpt2, "cpu"))
        torch.testing.assert_close(
            call_with_seed(train_gpt2, "cuda"), call_with_seed(train_gpt2, "cpu")
        )


@pytest.mark.usefixtures("portable")
def test_generated_tokens_match_cpu(device):
    def generate_tokens(device):
        prompts = TOKEN_IDS[:, 1:5].to(device)
        return (
            build_gpt2(device)
            .eval()
            .generate(prompts, do_sample=True, max_new_tokens=20, top_p=0.9)
        )

    expected = call_with_seed(generate_tokens, "cpu")
    assert_same_bits(call_with_seed(generate_tokens, device), expected)
    # Portable mode uses all 64 bits of the seed, whereas ATen's CPU generator uses 32.
    assert not torch.equal(call_with_seed(generate_tokens, "cpu", seed=7 + 2**32), expected)


@pytest.mark.usefixtures("portable")
def test_diffusion_images_match_for_cpu_and_device_generators(device):
    diffusers = pytest.importorskip("diffusers")

    def generate_images(device, generator):
        block_types = {"down_block_types": ["DownBlock2D"] * 2, "up_block_types": ["UpBlock2D"] * 2}
        with torch.device(device):
            unet = diffusers.UNet2DModel(
                8, block_out_channels=(8, 8), norm_num_groups=4, **block_types
            )
        pipeline = diffusers.DDPMPipeline(unet, diffusers.DDPMScheduler(beta_end=0.002))
        with torch.backends.cudnn.flags(allow_tf32=False):
            return pipeline(2, generator.manual_seed(3), 4, output_type="np").images

    expected = call_with_seed(generate_images, "cpu", torch.Generator())
    for generator in torch.Generator(), torch.Generator(device):
        torch.testing.assert_close(
            call_with_seed(generate_images, device, generator), expected, atol=1e-4, rtol=0
        )
