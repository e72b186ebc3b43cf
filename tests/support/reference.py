"""The portable stream in NumPy, written from docs/portable.md. Too slow for large tensors.

A function named after an op computes one element. Its `get_raw_bits(bit_count, retry_index=0)`
argument returns that element's raw bits. Rejection samplers accept `key` and `index` instead.
Single-letter variables are the symbols of the specification's formulas.
"""

import bisect
import itertools
import math
import operator
from fractions import Fraction
from functools import cache, reduce

import mpmath
import numpy as np
import torch

FILL_DOMAIN = 0x8
FOLD_LOW_DOMAIN = 0x9
FOLD_HIGH_DOMAIN = 0xA
PERMUTATION_DOMAIN = 0xD
PROPOSAL_DOMAIN = 0xE
CALL_DOMAIN = 0xF
LOG2E = math.log2(math.e)
f32 = np.float32


def compute_philox(key, counter):
    (k0, k1), (c0, c1, c2, c3) = key, counter
    for _ in range(10):
        product0, product1 = 0xD2511F53 * c0, 0xCD9E8D57 * c2
        c0, c1, c2, c3 = (
            product1 >> 32 ^ c1 ^ k0,
            product1 % 2**32,
            product0 >> 32 ^ c3 ^ k1,
            product0 % 2**32,
        )
        k0, k1 = (k0 + 0x9E3779B9) % 2**32, (k1 + 0xBB67AE85) % 2**32
    return c0, c1, c2, c3


def compute_block(key, block_index, retry_index=0, domain=FILL_DOMAIN):
    """Return the Philox block at `block_index` as one 128-bit integer."""
    seed, offset = (divmod(half, 2**32)[::-1] for half in key)
    words = compute_philox(
        seed, (*offset, block_index >> 16, domain << 28 | retry_index << 16 | block_index % 2**16)
    )
    return sum(word << 32 * i for i, word in enumerate(words))


def fold_in(key, data):
    for domain, word in (FOLD_LOW_DOMAIN, data % 2**32), (FOLD_HIGH_DOMAIN, data >> 32):
        key = divmod(compute_block(key, word, domain=domain), 2**64)[::-1]
    return key


def derive_call_key(seed, call_count):
    return divmod(compute_block((seed, call_count), 0, domain=CALL_DOMAIN), 2**64)[::-1]


def compute_raw_bits(key, index, bit_count, retry_index=0):
    block_index, bit_offset = divmod(index * bit_count, 128)
    return compute_block(key, block_index, retry_index) >> bit_offset & 2**bit_count - 1


def round_fraction(real_type, exact):
    """Round the fraction `exact` to `real_type` (float32 or float64) without double rounding."""
    as_float64 = np.float64(float(exact))
    if real_type is f32 and Fraction(as_float64) != exact and as_float64.view(np.int64) % 2 == 0:
        as_float64 = np.nextafter(as_float64, np.inf if exact > Fraction(as_float64) else -np.inf)
    return real_type(as_float64)


def fma(a, b, c):
    return round_fraction(type(a), Fraction(float(a)) * Fraction(float(b)) + Fraction(float(c)))


def get_real_type(dtype):
    return np.float64 if dtype == torch.float64 else f32


def round_to_dtype(x, dtype):
    return torch.tensor(float(get_real_type(dtype)(x)), dtype=torch.float64).to(dtype)


def get_next_below(t):
    return torch.nextafter(t, t.new_tensor(-math.inf))


def uniform_(get_raw_bits, dtype, low=0, high=1):
    real_type, bit_count = get_real_type(dtype), 8 * dtype.itemsize
    significand_bit_count = {16: 16, 32: 24, 64: 53}[bit_count]
    u = real_type(
        (get_raw_bits(bit_count) >> bit_count - significand_bit_count) / 2**significand_bit_count
    )
    max_value = max(get_next_below(round_to_dtype(high, dtype)), round_to_dtype(low, dtype))
    low, high = (real_type(round_to_dtype(bound, dtype).item()) for bound in (low, high))
    x = fma(u, high - low, low)
    value = round_to_dtype(x, dtype)
    if bit_count == 16:
        return min(get_next_below(value) if value.item() > x else value, max_value)
    return get_next_below(value) if np.signbit(fma(u, high - low, low - x)) else value


def bernoulli_(get_raw_bits, dtype, p=0.5):
    remainder, retry_index = Fraction(p), 0
    while 0 < remainder < 1:
        remainder, retry_index = (
            remainder * 2**15 - get_raw_bits(16, retry_index) % 2**15,
            retry_index + 1,
        )
    return torch.tensor(remainder >= 1).to(dtype)


def evaluate_series(x, coefficients):
    return evaluate_polynomial([type(x)(coefficient) for coefficient in coefficients], x)


def compute_log_terms(x, t=None):
    """Return log(`x`) and, for `x` = 1 + `t`, also `t` - log(`x`)."""
    real_type = f32 if type(x) is f32 else np.float64
    significand, exponent = math.frexp(x)
    significand, exponent = (
        (real_type(significand), real_type(exponent))
        if significand >= 181 / 256
        else (real_type(2 * significand), real_type(exponent - 1))
    )
    f = t if exponent == 0 and t is not None else significand - 1
    s, ln2 = f / (f + 2), real_type(math.log(2))
    series_tail = evaluate_series(
        s * s, [2 / k for k in range(3, 11 if real_type is f32 else 21, 2)]
    )
    t_minus_log = t is not None and fma(s, fma(-series_tail, s * s, f), fma(-exponent, ln2, t - f))
    return fma(exponent, ln2, s * fma(series_tail, s * s, 2)), t_minus_log


def compute_log(x):
    return compute_log_terms(x)[0]


def fit_chebyshev_interpolant(function, start, stop, term_count):
    with mpmath.workdps(100):
        angles = [mpmath.pi * (2 * k + 1) / (2 * term_count) for k in range(term_count)]
        nodes = [(start + stop + (stop - start) * mpmath.cos(angle)) / 2 for angle in angles]
        system = mpmath.matrix([[x**k for k in range(term_count)] for x in nodes])
        return [
            float(coefficient)
            for coefficient in mpmath.lu_solve(system, list(map(function, nodes)))
        ]


def evaluate_polynomial(coefficients, x):
    return reduce(lambda total, coefficient: fma(total, x, coefficient), reversed(coefficients))


@cache
def fit_segment_cubic(quantile, is_upper_half, start, stop):
    if start == 2**31:
        return f32([float(quantile(mpmath.mpf(0.5))), 0, 0, 0])
    return f32(
        fit_chebyshev_interpolant(
            lambda numerator: quantile(abs(is_upper_half - numerator / 2**32)), start, stop, 4
        )
    )


def evaluate_quantile_table(quantile, is_upper_half, numerator):
    significand, exponent = math.frexp(numerator)
    start, stop = (math.ldexp(int(8 * significand) + step, exponent - 3) for step in (0, 1))
    return evaluate_polynomial(fit_segment_cubic(quantile, is_upper_half, start, stop), numerator)


def sample_standard(quantile, float64_quantile, is_symmetric, raw_bits, bit_count):
    is_upper_half = raw_bits >> bit_count - 1
    if is_upper_half and is_symmetric:
        return -sample_standard(
            quantile, float64_quantile, is_symmetric, 2**bit_count - 1 - raw_bits, bit_count
        )
    numerator = 2**bit_count - (raw_bits | 1) if is_upper_half else raw_bits | 1
    if bit_count == 64:
        return np.float64(float64_quantile(numerator / 2**64, is_upper_half))
    return evaluate_quantile_table(quantile, is_upper_half, f32(numerator))


def shift_and_scale(z, dtype, shift, scale):
    real_type = get_real_type(dtype)
    return round_to_dtype(fma(real_type(z), real_type(scale), real_type(shift)), dtype)


def get_raw_bit_count(dtype):
    return 64 if dtype == torch.float64 else 32


LOGISTIC_QUANTILES = (
    lambda u: mpmath.log(u / (1 - u)),
    lambda tail, _: compute_log(tail / (1 - tail)),
    True,
)


def logistic_(get_raw_bits, dtype, mean=0, std=1):
    z = sample_standard(
        *LOGISTIC_QUANTILES, get_raw_bits(get_raw_bit_count(dtype)), get_raw_bit_count(dtype)
    )
    return shift_and_scale(z, dtype, mean, std * (math.sqrt(3) / math.pi))


@cache
def fit_normal_polynomial(is_tail):
    def compute_slope(w):
        x = mpmath.sqrt(1 - mpmath.exp(-w))
        return mpmath.sqrt(2) * mpmath.erfinv(x) / x

    if is_tail:
        return np.float64(
            fit_chebyshev_interpolant(
                lambda x: compute_slope((x + 4.5625) ** 2), -2.0625, 2.0625, 34
            )
        )
    return np.float64(
        fit_chebyshev_interpolant(lambda x: compute_slope(x + 3.125), -3.125, 3.125, 24)
    )


def compute_normal_quantile(tail, _):
    w = -compute_log(4 * tail * (1 - tail))
    x = w - 3.125 if w < 6.25 else np.sqrt(w) - 4.5625
    return (2 * tail - 1) * evaluate_polynomial(fit_normal_polynomial(w >= 6.25), x)


def compute_exponential_quantile(tail, is_upper_half):
    return -compute_log(tail) if is_upper_half else tail - (1 - (1 - tail)) - compute_log(1 - tail)


NORMAL_QUANTILES = (
    lambda u: mpmath.sqrt(2) * mpmath.erfinv(2 * u - 1),
    compute_normal_quantile,
    True,
)
EXPONENTIAL_QUANTILES = lambda u: -mpmath.log(1 - u), compute_exponential_quantile, False
GUMBEL_QUANTILES = (
    lambda u: -mpmath.log(-mpmath.log(u)),
    lambda tail, is_upper_half: -compute_log(compute_exponential_quantile(tail, not is_upper_half)),
    False,
)


def normal_(get_raw_bits, dtype, mean=0, std=1):
    return shift_and_scale(
        sample_standard(
            *NORMAL_QUANTILES, get_raw_bits(get_raw_bit_count(dtype)), get_raw_bit_count(dtype)
        ),
        dtype,
        mean,
        std,
    )


def sample_with_tail_refinement(quantiles, get_raw_bits, dtype, extreme_tail_bits):
    if get_raw_bit_count(dtype) == 32 and get_raw_bits(32) in extreme_tail_bits:
        return sample_standard(*quantiles, get_raw_bits(32) << 32 | get_raw_bits(32, 1), 64)
    return sample_standard(
        *quantiles, get_raw_bits(get_raw_bit_count(dtype)), get_raw_bit_count(dtype)
    )


def exponential_(get_raw_bits, dtype, lambd=1):
    value = shift_and_scale(
        sample_with_tail_refinement(EXPONENTIAL_QUANTILES, get_raw_bits, dtype, range(2**12)),
        dtype,
        0,
        1 / lambd,
    )
    return max(value, get_min_positive(dtype))


def gumbel_(get_raw_bits, dtype, loc=0, scale=1):
    return shift_and_scale(
        sample_with_tail_refinement(
            GUMBEL_QUANTILES, get_raw_bits, dtype, range(2**32 - 2**12, 2**32)
        ),
        dtype,
        loc,
        scale,
    )


def compute_lower_normal_quantile(numerator, bit_count):
    if bit_count == 32 and numerator >= 1:
        return evaluate_quantile_table(NORMAL_QUANTILES[0], False, numerator)
    return type(numerator)(compute_normal_quantile(float(numerator) / 2**bit_count, False))


@cache
def find_tail_numerator(z, bit_count):
    real_type, word_type = (f32, np.uint32) if bit_count == 32 else (np.float64, np.uint64)
    result_bits = real_type(2.0 ** (bit_count - 64)).view(word_type)
    for bit in reversed(range(np.finfo(real_type).nmant + 6)):
        numerator = (result_bits + word_type(2**bit - 1)).view(real_type)
        result_bits += word_type(
            2**bit
            * bool(
                numerator < 2.0 ** (bit_count - 1)
                and compute_lower_normal_quantile(numerator, bit_count) < -abs(z)
            )
        )
    return float(result_bits.view(real_type))


def invert_truncated_normal(raw_bits, bit_count, min_z, max_z):
    real_type, total, low, high = (
        type(min_z),
        2.0**bit_count,
        find_tail_numerator(min_z, bit_count),
        find_tail_numerator(max_z, bit_count),
    )
    excluded_numerators = total - low if min_z > 0 else low, total - high if max_z < 0 else high
    mass = (abs(low - high) if min_z > 0 or max_z < 0 else total - low - high) / total
    lower, upper = (
        fma(real_type(tail_bits), real_type(mass), real_type(numerator + mass / 2))
        for tail_bits, numerator in zip(
            (raw_bits, 2**bit_count - 1 - raw_bits), excluded_numerators, strict=True
        )
    )
    return (
        -compute_lower_normal_quantile(upper, bit_count)
        if upper < lower
        else compute_lower_normal_quantile(lower, bit_count)
    )


def compute_scaled_distance(start, stop, step):
    overflows = math.isinf(stop - start)
    return (stop / 2 - start / 2) / step * 2 if overflows else (stop - start) / step


def trunc_normal_(get_raw_bits, dtype, mean=0, std=1, a=-2, b=2):
    real_type, bit_count = get_real_type(dtype), get_raw_bit_count(dtype)
    raw_bits_stream = (get_raw_bits(bit_count, retry_index) for retry_index in itertools.count())
    near_bound, step = (b, -std) if b < mean else (a, std)
    start, length = (
        compute_scaled_distance(mean, near_bound, step),
        compute_scaled_distance(a, b, std),
    )
    if length >= 1 / 16 and start <= 5:
        min_z, max_z = (
            real_type(compute_scaled_distance(mean, a, std)),
            real_type(compute_scaled_distance(mean, b, std)),
        )
        for z in (
            invert_truncated_normal(raw_bits, bit_count, min_z, max_z)
            for raw_bits in raw_bits_stream
        ):
            x = fma(z, real_type(std), real_type(mean))
            if min_z <= z <= max_z or real_type(a) <= x <= real_type(b):
                break
    else:
        while True:
            u, v = ((next(raw_bits_stream) | 1) / 2**bit_count for _ in range(2))
            if length * (start + length / 2) * 2 <= 2:
                y = u * length
                rejection_threshold = y * (start + y / 2) * 2 + min(start, 0) ** 2
            else:
                y = -compute_log(u) / start
                rejection_threshold = y * y
            if rejection_threshold <= -2 * compute_log(v) and y <= length:
                break
        x = real_type(fma(np.float64(y), step, near_bound))
    return round_to_dtype(min(max(x, real_type(a)), real_type(b)), dtype)


def wrap_to_dtype(value, dtype):
    return torch.frombuffer(bytearray((value % 2**64).to_bytes(8, "little")), dtype=dtype)[0]


def randint_(get_raw_bits, dtype, low, high):
    bit_count = 32 if 2**32 % (high - low) < 2**20 else 64
    for retry_index in itertools.count():
        value, fraction = divmod(get_raw_bits(bit_count, retry_index) * (high - low), 2**bit_count)
        if fraction >= 2**bit_count % (high - low):
            return wrap_to_dtype(low + value, dtype)


def bits_(get_raw_bits, dtype, p=0.5):
    def sample_bit(bit_index):
        remainder, retry_index = Fraction(p), 0
        while 0 < remainder < 1:
            remainder, retry_index = (
                2 * remainder - (~get_raw_bits(8 * dtype.itemsize, retry_index) >> bit_index & 1),
                retry_index + 1,
            )
        return remainder >= 1

    return wrap_to_dtype(
        sum(sample_bit(bit_index) << bit_index for bit_index in range(8 * dtype.itemsize)), dtype
    )


def decompose_exp2(x):
    real_type = type(x)
    max_exponent = 252 if real_type is f32 else 2044
    integer_part = int(np.rint(x := min(max(x, real_type(-max_exponent)), real_type(max_exponent))))
    terms = [math.log(2) / k for k in range(1, 8 if real_type is f32 else 14)]
    return (
        integer_part,
        x - integer_part,
        evaluate_series(x - integer_part, itertools.accumulate(terms, operator.mul)),
    )


def multiply_by_exp2(y, x):
    integer_part, fraction, slope = decompose_exp2(x)
    with np.errstate(over="ignore"):
        return (
            y
            * fma(slope, fraction, 1)
            * type(x)(2.0 ** (integer_part // 2))
            * type(x)(2.0 ** (integer_part - integer_part // 2))
        )


def get_min_positive(dtype):
    return -get_next_below(torch.zeros((), dtype=dtype))


def compute_sin_pi(x):
    terms = [math.pi, *(-math.pi * math.pi / (2 * k * (2 * k + 1)) for k in range(1, 11))]
    return x * evaluate_series(x * x, itertools.accumulate(terms, operator.mul))


CAUCHY_QUANTILES = (
    lambda u: -mpmath.cospi(u) / mpmath.sinpi(u),
    lambda tail, _: compute_sin_pi(np.float64(tail - 0.5)) / compute_sin_pi(np.float64(tail)),
    True,
)


def cauchy_(get_raw_bits, dtype, median=0, sigma=1):
    z = sample_standard(
        *CAUCHY_QUANTILES, get_raw_bits(get_raw_bit_count(dtype)), get_raw_bit_count(dtype)
    )
    return shift_and_scale(z, dtype, median, sigma).nan_to_num()


def log_normal_(get_raw_bits, dtype, mean=1, std=2):
    real_type, z = (
        get_real_type(dtype),
        sample_standard(
            *NORMAL_QUANTILES, get_raw_bits(get_raw_bit_count(dtype)), get_raw_bit_count(dtype)
        ),
    )
    x = multiply_by_exp2(real_type(1), fma(z, real_type(std * LOG2E), real_type(mean * LOG2E)))
    return max(round_to_dtype(x, dtype), get_min_positive(dtype))


def convert_count(count, dtype):
    return (
        round_to_dtype(count, dtype)
        if dtype.is_floating_point
        else wrap_to_dtype(int(count), dtype)
    )


def geometric_(get_raw_bits, dtype, p):
    exponential = sample_standard(
        *EXPONENTIAL_QUANTILES, get_raw_bits(32) << 32 | get_raw_bits(32, 1), 64
    )
    rate = -compute_log_terms(max(1 - p, 2**-100), np.float64(-p))[0]
    return convert_count(np.floor(exponential / rate) + 1, dtype)


def generate_proposal_bits(key, index, block_count=1):
    """Yield the raw bits of each rejection-sampling proposal as one integer."""
    seed, offset = (divmod(half, 2**32)[::-1] for half in key)
    for first_block in range(0, 512 * block_count, block_count):
        last_counter_words = (
            PROPOSAL_DOMAIN << 28 | (first_block + i) << 17 | index >> 32
            for i in range(block_count)
        )
        words = (
            word
            for last_word in last_counter_words
            for word in compute_philox(seed, (*offset, index % 2**32, last_word))
        )
        yield sum(word << 32 * i for i, word in enumerate(words))


def convert_to_uniform(raw_bits, bit_count):
    return round_fraction(
        f32 if bit_count == 32 else np.float64, Fraction(raw_bits % 2**bit_count | 1, 2**bit_count)
    )


def compute_x_minus_log1p(t):
    return compute_log_terms(1 + t, t)[1]


def generate_gamma_proposal(a, raw_bits, bit_count):
    """Return the significand and the base-2 exponent of the variate, or None on rejection."""
    real_type = type(a)
    d = a + real_type(2 / 3 if a < 1 else -1 / 3)
    t = sample_standard(*NORMAL_QUANTILES, raw_bits % 2**bit_count, bit_count) / (3 * np.sqrt(d))
    if t < 2**-24 - 1:
        return None
    rejection_threshold = (
        3 * d * fma(t * t, fma(t, real_type(1 / 3), -0.5), compute_x_minus_log1p(t))
    )
    if (
        acceptance_margin := -compute_log(convert_to_uniform(raw_bits >> bit_count, bit_count))
        - rejection_threshold
    ) <= 0:
        return None
    significand = d * (1 + t) * (1 + t) * (1 + t) if t < -0.25 else fma(d, t * fma(t, t + 3, 3), d)
    return significand, acceptance_margin * -real_type(LOG2E) / a if a < 1 else real_type(0)


def sample_gamma_and_log(key, index, dtype, a, rate=1):
    real_type = get_real_type(dtype)
    significand, exponent = next(
        filter(
            None,
            (
                generate_gamma_proposal(real_type(a), raw_bits, get_raw_bit_count(dtype))
                for raw_bits in generate_proposal_bits(key, index)
            ),
        )
    )
    log_value = fma(
        exponent, real_type(math.log(2)), compute_log(significand) - compute_log(real_type(rate))
    )
    return multiply_by_exp2(significand * (1 / real_type(rate)), exponent), log_value


def gamma_(key, index, dtype, concentration, rate=1, log=False):
    value = round_to_dtype(sample_gamma_and_log(key, index, dtype, concentration, rate)[log], dtype)
    return value.clamp(min=torch.finfo(dtype).min if log else get_min_positive(dtype))


def beta_(key, index, dtype, a, b):
    real_type, bit_count = get_real_type(dtype), get_raw_bit_count(dtype)
    for raw_bits in generate_proposal_bits(key, index, bit_count // 32):
        if all(
            proposals := (
                generate_gamma_proposal(real_type(a), raw_bits, bit_count),
                generate_gamma_proposal(real_type(b), raw_bits >> 2 * bit_count, bit_count),
            )
        ):
            max_exponent = max(exponent for _, exponent in proposals)
            x, y = (
                multiply_by_exp2(significand, exponent - max_exponent)
                for significand, exponent in proposals
            )
            return round_to_dtype(x / (x + y) if x < y else 1 - y / (x + y), dtype)


def dirichlet_(key, first_index, dtype, concentrations):
    real_type = get_real_type(dtype)
    pairs = (
        sample_gamma_and_log(key, first_index + i, dtype, a) for i, a in enumerate(concentrations)
    )
    gammas = [value if value >= 2**-40 else log_value for value, log_value in pairs]
    max_gamma = max(gammas)
    scale = real_type(2.0 ** (1 - math.frexp(max_gamma)[1]) if max_gamma > 0 else 1)
    weights = [
        gamma * scale
        if gamma > 0
        else multiply_by_exp2(scale, (gamma - min(max_gamma, 0)) * real_type(LOG2E))
        for gamma in gammas
    ]
    total = real_type(sum(int(fma(weight, 2**62, 0.5)) for weight in weights) / 2**62)
    return torch.stack([round_to_dtype(weight / total, dtype) for weight in weights])


def sample_by_sequential_search(mean, n, p, v):
    mean, inverse = f32(mean), 1 / (1 - p)
    integer_part, fraction, slope = decompose_exp2(
        -(fma(f32(n), compute_x_minus_log1p(-p), mean) if p else mean) * f32(LOG2E)
    )
    mass, tail_mass = (
        fma(slope, fraction, 1) * f32(2**integer_part),
        fma(-f32(2**integer_part), slope * fraction, 1 - f32(2**integer_part)),
    )
    threshold, tail_mass = fma(v, tail_mass / 2**15, v), tail_mass + tail_mass / 2**15
    for k in range(41):
        if threshold >= tail_mass:
            return k if k <= n else None
        mass *= max(fma((mean + p) * inverse, 1 / f32(k + 1), -(p * inverse)), 0)
        tail_mass -= mass
    return None


def compute_poisson_mass(x, excess):
    reciprocal = 1 / f32(x)
    t = max(f32(excess) * reciprocal, f32(2**-24 - 1))
    exponent = fma(
        f32(x),
        compute_x_minus_log1p(t),
        reciprocal * evaluate_series(reciprocal * reciprocal, [1 / 12, -1 / 360, 1 / 1260]),
    )
    power = multiply_by_exp2(f32(1), max(exponent * -f32(LOG2E), f32(-64)))
    return power * (np.sqrt(reciprocal * f32(0.5 / math.pi)) / (1 + t))


def compute_hat_parameters(mean, p):
    b = fma(np.sqrt(f32(mean) * (1 - p)), f32(2.53), f32(1.15))
    return fma(b, f32(0.0248), fma(p, f32(0.01), f32(-0.0873))), b, f32(1.13) + f32(1.9) / b


def sample_by_transformed_rejection(mean, n, p, v, raw_bits):
    a, b, height = compute_hat_parameters(mean, p)
    u = (raw_bits >> 12 | 1) / 2**52 - 0.5
    boundary_distance, base, fraction = 0.5 - abs(u), math.floor(mean), mean % 1
    step = math.floor(
        fma(np.float64(2 * float(a) / boundary_distance + float(b)), u, fraction + 0.5)
    )
    if not 0 <= base + step <= n or f32(boundary_distance) <= 2**-10:
        return None
    excess, square = f32(fraction - step - 1), f32(boundary_distance) * f32(boundary_distance)
    mass, hat = compute_poisson_mass(float(base + step) + 1, excess), height * square
    if n < math.inf:
        mass *= compute_poisson_mass(float(n - base - step) + 1, -2 - excess)
        hat *= compute_poisson_mass(float(n) + 1, -1)
    return base + step if v * hat < mass * fma(b, square, a) else None


def sample_count(key, index, mean, n=math.inf, p=0):
    for raw_bits in generate_proposal_bits(key, index):
        v = fma(f32(raw_bits >> 96), 2**-32, convert_to_uniform(raw_bits >> 64, 32) / 2**32)
        parameters, rejection_inputs = (
            (mean, n, f32(p)),
            (convert_to_uniform(raw_bits >> 96, 32), raw_bits % 2**64),
        )
        if (
            k := sample_by_sequential_search(*parameters, v)
            if mean < 10
            else sample_by_transformed_rejection(*parameters, *rejection_inputs)
        ) is not None:
            return k


def poisson_(key, index, dtype, rate):
    return convert_count(sample_count(key, index, rate), dtype)


def binomial_(key, index, dtype, n, p):
    k = sample_count(key, index, n * min(p, 1 - p), n, min(p, 1 - p))
    return convert_count(int(n) - k if p > 0.5 else k, dtype)


def compute_element(name, key, index, *args, **options):
    """Return the value of the op `name` at `index` of the stream of `key`."""
    if name in ("gamma_", "beta_", "poisson_", "binomial_"):
        return globals()[name](key, index, *args, **options)
    return globals()[name](
        lambda bit_count, retry_index=0: compute_raw_bits(key, index, bit_count, retry_index),
        *args,
        **options,
    )


def compute_fill(name, args, dtype, key, indices):
    """Return the values of the fill op `name` at `indices` of the stream of `key`."""
    if dtype.is_complex:
        args = (args[0], args[1] / math.sqrt(2)) if name == "normal_" else args
        component_indices = [2 * index + component for index in indices for component in (0, 1)]
        return torch.view_as_complex(
            compute_fill(name, args, dtype.to_real(), key, component_indices).view(-1, 2)
        )

    return torch.stack([compute_element(name, key, index, dtype, *args) for index in indices])


def add_noise_(get_raw_bits, dtype, t, alpha, noise):
    compute_dtype = torch.float64 if dtype == torch.float64 else torch.float32
    if noise == "rademacher":
        z = 2 * bernoulli_(get_raw_bits, compute_dtype) - 1
    else:
        z = (
            normal_(get_raw_bits, compute_dtype)
            if noise == "normal"
            else uniform_(get_raw_bits, compute_dtype, -1, 1)
        )
    return shift_and_scale(z.item(), dtype, t, alpha)


def copy_stochastic_(get_raw_bits, dtype, _, x):
    """Require `x` to be within the finite range of `dtype`."""
    info = torch.finfo(dtype)
    ulp = Fraction(2) ** (math.frexp(max(abs(x), info.tiny))[1] - 1) * Fraction(info.eps)
    ulp_count, fraction = divmod(Fraction(abs(x)) / ulp, 1)
    magnitude = (ulp_count + bernoulli_(get_raw_bits, torch.int64, fraction).item()) * ulp
    return torch.tensor(math.copysign(magnitude, x), dtype=torch.float64).to(dtype)


def add_stochastic_(get_raw_bits, dtype, t, other, alpha):
    return copy_stochastic_(get_raw_bits, dtype, t, float(fma(f32(alpha), f32(other), f32(t))))


def dropout(get_raw_bits, dtype, x, p):
    real_type = get_real_type(dtype)
    return round_to_dtype(
        real_type(x)
        * real_type(bernoulli_(get_raw_bits, dtype, 1 - p).item())
        * real_type(1 / (1 - p)),
        dtype,
    )


def permute_index(key, row, length, index):
    words = (
        compute_block(key, row, retry_index, PERMUTATION_DOMAIN) >> shift & 2**32 - 1
        for retry_index in itertools.count()
        for shift in (0, 32, 64, 96)
    )
    if length <= 32:
        for step, word in zip(range(length), words, strict=False):
            swap_index = word * (step + 1) >> 32
            index = {step: swap_index, swap_index: step}.get(index, index)
        return index

    def mix_word(x, word):
        x = (x ^ word) * 0xD2511F53 % 2**32
        return (x ^ x >> 16) * 0xCD9E8D57 % 2**32

    row_count = 2 ** ((length - 1).bit_length() // 2)
    column_count, round_keys = (
        -(-length // row_count),
        list(itertools.islice(words, 24 if length <= 1024 else 12)),
    )
    while True:
        high, low = divmod(index, row_count)
        for first_key, second_key in zip(round_keys[::2], round_keys[1::2], strict=True):
            low = (low + (mix_word(high, first_key) * row_count >> 32)) % row_count
            high = (high + (mix_word(low, second_key) * column_count >> 32)) % column_count
        if (index := high * row_count + low) < length:
            return index


def compute_tie_rank(key, row, length, token):
    k1, k0 = divmod(compute_block(key, row, 1, CALL_DOMAIN) % 2**64, 2**32)
    bit_count = min(length.bit_length(), 32)
    x = (token ^ k0) * 0xD2511F53 % 2**bit_count
    x = (x ^ x >> (bit_count + 1) // 2 ^ k1) * 0xCD9E8D57 % 2**bit_count
    return x, token >> 32


def sample_with_replacement(key, index, weights):
    fixed_point_scale = 2 ** (62 - len(weights).bit_length())
    integer_weights = [
        max(int(weight * (fixed_point_scale / max(weights))), 1) if weight > 0 else 0
        for weight in weights
    ]
    point = compute_raw_bits(key, index, 64) * sum(integer_weights) >> 64
    return bisect.bisect_right(list(itertools.accumulate(integer_weights)), point)
