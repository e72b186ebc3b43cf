"""Statistical tests that compare samples with a SciPy distribution."""

import math

import numpy as np
import torch
from scipy import stats

SIGNIFICANCE_LEVEL = 1e-4
# Tail probabilities that halve down to 2^-17, where 2^22 samples have an expected count of 32.
TAIL_PROBABILITIES = 2.0 ** -np.arange(17, 5, -1)
BIN_QUANTILES = np.concatenate(
    [TAIL_PROBABILITIES, np.arange(1, 32) / 32, 1 - TAIL_PROBABILITIES[::-1]]
)


def matches_bin_probabilities(values, bin_edges, probabilities):
    """Return whether `values` pass a chi-square test with the bin `probabilities`."""
    counts = np.bincount(
        np.searchsorted(bin_edges, values, side="right"), minlength=len(bin_edges) + 1
    )
    return stats.chisquare(counts, probabilities * len(values)).pvalue > SIGNIFICANCE_LEVEL


def matches_distribution(values, distribution):
    """Return whether `values` pass a chi-square test against a continuous `distribution`."""
    return matches_bin_probabilities(
        values.cpu().double().numpy(),
        distribution.ppf(BIN_QUANTILES),
        np.diff([0, *BIN_QUANTILES, 1]),
    )


def passes_binomial_test(success_count, trial_count, probability):
    return stats.binomtest(int(success_count), trial_count, probability).pvalue > SIGNIFICANCE_LEVEL


def compute_histogram(values, distribution):
    """Return bin edges that respect the rounding of `values.dtype`, and the count of each bin."""
    bin_maxima = torch.tensor(distribution.ppf(BIN_QUANTILES)).to(values.dtype).unique()
    support_min, support_max = distribution.support()
    if values.is_floating_point():
        bin_maxima = bin_maxima[
            (bin_maxima.double() > max(support_min + 1e-300, -math.inf))
            & (bin_maxima.double() < support_max - 1e-9)
        ]
        bin_edges = (
            bin_maxima.double() + bin_maxima.nextafter(bin_maxima.new_tensor(math.inf)).double()
        ) / 2
    else:
        bin_edges = (bin_maxima := bin_maxima[bin_maxima < support_max]).double()
    bin_indices = torch.bucketize(values, bin_maxima.to(values.device), out_int32=True)
    return bin_edges.numpy(), bin_indices.bincount(minlength=len(bin_maxima) + 1).cpu().numpy()


def passes_chi_square_test(bin_edges, counts, distribution, alternative_distribution=None):
    """Test a histogram against `distribution`.

    With `alternative_distribution`, also apply the score test in its direction, which has more
    power against that alternative than the chi-square test.
    """
    expected = np.diff([0, *distribution.cdf(bin_edges), 1]) * counts.sum()
    z_score = 0
    if alternative_distribution:
        relative_difference = (
            np.diff([0, *alternative_distribution.cdf(bin_edges), 1]) * counts.sum() / expected - 1
        )
        z_score = (
            (counts - expected) @ relative_difference / np.sqrt(expected @ relative_difference**2)
        )
    return stats.chisquare(counts, expected).pvalue > SIGNIFICANCE_LEVEL and abs(z_score) < 3.5
