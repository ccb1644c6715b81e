//! Boxes in arrays of any number of axes, in row-major order.

use serde::{Deserialize, Serialize};

/// A box, given by its start and its length along each axis.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Region {
    pub origin: Vec<u64>,
    pub shape: Vec<u64>,
}

impl Region {
    pub fn of(shape: &[u64]) -> Self {
        Self { origin: vec![0; shape.len()], shape: shape.into() }
    }

    pub fn elements(&self) -> u64 {
        self.shape.iter().product()
    }

    pub fn intersect(&self, other: &Self) -> Self {
        let axis = |axis: usize| {
            let start = self.origin[axis].max(other.origin[axis]);
            let end = (self.origin[axis] + self.shape[axis]).min(other.origin[axis] + other.shape[axis]);
            (start, end.saturating_sub(start))
        };
        let (origin, shape) = (0..self.shape.len()).map(axis).unzip();
        Self { origin, shape }
    }

    /// How many elements of this region come before a point in it.
    pub fn position(&self, point: &[u64]) -> u64 {
        (0..point.len()).fold(0, |before, axis| before * self.shape[axis] + point[axis] - self.origin[axis])
    }

    /// Visits each point of the first `held` axes. The remaining axes stay at their start.
    pub fn each_point(&self, held: usize, mut visit: impl FnMut(&[u64])) {
        let mut point = self.origin.clone();
        while !self.shape.contains(&0) {
            visit(&point);
            let Some(axis) = (0..held).rfind(|axis| point[*axis] + 1 < self.origin[*axis] + self.shape[*axis]) else {
                return;
            };
            point[axis] += 1;
            point[axis + 1..].copy_from_slice(&self.origin[axis + 1..]);
        }
    }

    /// The first axis from which this region is one run of elements in each of `holders`.
    fn run_axis(&self, holders: &[&Self]) -> usize {
        let is_full = |axis: &usize| holders.iter().all(|holder| holder.shape[*axis] == self.shape[*axis]);
        (0..self.shape.len()).rfind(|axis| !is_full(axis)).unwrap_or(0)
    }

    pub fn run_count(&self, holder: &Self) -> u64 {
        self.shape[..self.run_axis(&[holder])].iter().product()
    }

    /// Visits each run of this region that is contiguous in both `holders`. `visit` gets the run's offset in each
    /// holder, and its length.
    pub fn each_run(&self, holders: [&Self; 2], width: u64, mut visit: impl FnMut([u64; 2], u64)) {
        let axis = self.run_axis(&holders);
        let len = self.shape[axis..].iter().product::<u64>() * width;
        self.each_point(axis, |point| visit(holders.map(|holder| holder.position(point) * width), len));
    }
}
