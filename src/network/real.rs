//! The float that activations, losses and optimizers are written over.
//!
//! `f64` calls the standard library and serves the reference. `f32` is made of branch-free
//! polynomials, good to about 2e-7, so that a loop over a slice compiles to SIMD instructions.

use std::ops::{Add, Div, Mul, Neg, Sub};

pub(crate) trait Real:
    Copy
    + PartialOrd
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
    + From<f32>
    + Into<f64>
{
    const ZERO: Self;
    const ONE: Self;

    fn of(value: f64) -> Self;
    fn abs(self) -> Self;
    fn sqrt(self) -> Self;
    fn ln(self) -> Self;
    /// The nearest whole number, ties to even.
    fn round(self) -> Self;
    fn floor(self) -> Self;
    /// A whole number from 0 to 2²², as an integer.
    fn whole(self) -> u32;
    /// e^x, for x ≤ 0.
    fn exp(self) -> Self;
    /// ln(1 + x), for x in 0..=1.
    fn ln_1p(self) -> Self;
    fn tanh(self) -> Self;
    /// The probability that a standard normal variable exceeds x, for x ≥ 0.
    fn normal_tail(self) -> Self;
    fn sin_cos(self) -> (Self, Self);
    /// Zero in place of a value so small that its square is denormal, and so slow on many CPUs.
    fn flush(self) -> Self;
}

/// `if` as an expression whose arms are both computed, which is what vectorises.
#[inline(always)]
pub(crate) fn choose<T>(condition: bool, yes: T, no: T) -> T {
    if condition { yes } else { no }
}

/// Forwards methods to the float's own, which are single instructions or exact enough as they are.
macro_rules! native {
    ($float:ty: $($method:ident = $inherent:ident),+) => {
        const ZERO: Self = 0.0;
        const ONE: Self = 1.0;

        #[inline(always)]
        fn of(value: f64) -> Self {
            value as $float
        }

        $(#[inline(always)]
        fn $method(self) -> Self {
            <$float>::$inherent(self)
        })+
    };
}

impl Real for f64 {
    native!(f64: abs = abs, sqrt = sqrt, ln = ln, round = round_ties_even, floor = floor,
        exp = exp, ln_1p = ln_1p, tanh = tanh);

    fn whole(self) -> u32 {
        self as u32
    }

    fn normal_tail(self) -> Self {
        0.5 * libm::erfc(self * std::f64::consts::FRAC_1_SQRT_2)
    }

    fn sin_cos(self) -> (Self, Self) {
        f64::sin_cos(self)
    }

    fn flush(self) -> Self {
        self
    }
}

/// c₀ + c₁x + c₂x² + …
#[inline(always)]
fn polynomial<const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
    let mut sum = coefficients[N - 1];
    for power in (0..N - 1).rev() {
        sum = sum * x + coefficients[power];
    }
    sum
}

/// Adding this rounds a float to a whole number, and leaves that number in the low bits.
const ROUNDER: f32 = 12_582_912.0;

impl Real for f32 {
    native!(f32: abs = abs, sqrt = sqrt, ln = ln, round = round_ties_even, floor = floor);

    #[inline(always)]
    fn whole(self) -> u32 {
        (self + ROUNDER).to_bits() - ROUNDER.to_bits()
    }

    #[inline(always)]
    fn exp(self) -> Self {
        // e^x = 2^n · e^r, with ln 2 in two parts so that r is exact.
        let x = choose(self < -80.0, -80.0, self);
        let shifted = x * std::f32::consts::LOG2_E + ROUNDER;
        let n = shifted - ROUNDER;
        let r = x - n * 0.693_359_4 + n * 2.121_944_4e-4;
        let series = [1.0, 1.0, 0.5, 1.0 / 6.0, 1.0 / 24.0, 1.0 / 120.0, 1.0 / 720.0];
        let power = f32::from_bits(shifted.to_bits().wrapping_add(127) << 23);
        choose(self < -80.0, 0.0, polynomial(r, series) * power)
    }

    #[inline(always)]
    fn ln_1p(self) -> Self {
        let s = self / (2.0 + self);
        let series = [2.0, 2.0 / 3.0, 0.4, 2.0 / 7.0, 2.0 / 9.0, 2.0 / 11.0, 2.0 / 13.0];
        s * polynomial(s * s, series)
    }

    #[inline(always)]
    fn tanh(self) -> Self {
        let series = [1.0, -1.0 / 3.0, 2.0 / 15.0, -17.0 / 315.0, 62.0 / 2835.0];
        let e = Real::exp(-2.0 * self.abs());
        let far = ((1.0 - e) / (1.0 + e)).copysign(self);
        choose(self.abs() < 0.3, self * polynomial(self * self, series), far)
    }

    #[inline(always)]
    fn normal_tail(self) -> Self {
        // Abramowitz and Stegun, formula 26.2.17.
        let t = 1.0 / (1.0 + 0.231_641_9 * self);
        let series = [0.127_414_8, -0.142_248_37, 0.710_706_9, -0.726_576, 0.530_702_7];
        t * polynomial(t, series) * Real::exp(-0.5 * self * self)
    }

    #[inline(always)]
    fn sin_cos(self) -> (Self, Self) {
        // x = nπ + r, with π in three parts so that r stays accurate for large x.
        let shifted = self * std::f32::consts::FRAC_1_PI + ROUNDER;
        let n = shifted - ROUNDER;
        let r = (self - n * 3.140_625 - n * 9.675_026e-4 - n * 1.509_958e-7).clamp(-2.0, 2.0);
        let sine = [1.0, -1.0 / 6.0, 1.0 / 120.0, -1.0 / 5040.0, 1.0 / 362_880.0, -2.505_210_8e-8];
        let cosine =
            [1.0, -0.5, 1.0 / 24.0, -1.0 / 720.0, 1.0 / 40_320.0, -2.755_732e-7, 2.087_675_7e-9];
        let sign = choose(shifted.to_bits() & 1 == 0, 1.0, -1.0);
        (sign * r * polynomial(r * r, sine), sign * polynomial(r * r, cosine))
    }

    #[inline(always)]
    fn flush(self) -> Self {
        choose(self.abs() < 1e-17, 0.0, self)
    }
}
