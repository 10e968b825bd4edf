//! Percentiles in bounded memory.

use hdrhistogram::Histogram;

use super::Percentiles;

#[derive(Debug, Clone)]
pub struct Distribution {
    histogram: Histogram<u64>,
    max: u64,
}

impl Default for Distribution {
    fn default() -> Self {
        Self { histogram: Histogram::new(3).expect("a valid precision"), max: 0 }
    }
}

impl Distribution {
    pub fn record(&mut self, value: u64) {
        self.max = self.max.max(value);
        // The histogram grows to fit, and this keeps it small.
        self.histogram += value.min(u32::MAX.into());
    }

    pub fn len(&self) -> u64 {
        self.histogram.len()
    }

    pub fn percentiles(&self) -> Option<Percentiles> {
        let at = |quantile| self.histogram.value_at_quantile(quantile).min(self.max);
        (self.len() > 0).then(|| Percentiles {
            p50: at(0.5),
            p95: at(0.95),
            p99: at(0.99),
            max: self.max,
        })
    }
}
