//! Charts as shapes, which the template writes as SVG.

use crate::base::human::percent;

const WIDTH: f64 = 480.0;
const HEIGHT: f64 = 200.0;
/// The plot's left, right, top and bottom.
pub const FRAME: [f64; 4] = [64.0, WIDTH - 26.0, 19.0, HEIGHT - 24.0];

pub enum Shape {
    Path { class: String, points: String },
    Box { class: String, corner: [f64; 2], size: [f64; 2], opacity: f64, tip: String },
    Label { class: String, at: [f64; 2], text: String },
}

pub struct Chart {
    pub title: String,
    pub caption: String,
    pub height: f64,
    pub shapes: Vec<Shape>,
    x: [f64; 2],
    y: [f64; 2],
}

fn tidy(value: f64) -> f64 {
    if value.is_finite() { (value * 10.0).round() / 10.0 } else { 0.0 }
}

/// A round distance between about `count` ticks.
pub fn tick_step(span: f64, count: f64) -> f64 {
    let rough = if span.is_normal() && span > 0.0 { span / count } else { 1.0 };
    let power = 10f64.powf(rough.log10().floor());
    [1.0, 2.0, 2.5, 5.0].into_iter().map(|factor| factor * power).find(|step| *step >= rough).unwrap_or(10.0 * power)
}

impl Chart {
    /// Creates a chart that has no axes and uses SVG coordinates.
    pub fn blank(title: &str, caption: String) -> Self {
        Self {
            title: title.into(),
            caption,
            height: HEIGHT,
            shapes: Vec::new(),
            x: [FRAME[0], FRAME[1]],
            y: [FRAME[3], FRAME[2]],
        }
    }

    /// The upper end of `y` is rounded up to a tick.
    pub fn new(title: &str, caption: String, x: [f64; 2], [low, high]: [f64; 2], unit: impl Fn(f64) -> String) -> Self {
        let step = tick_step(high - low, 4.0);
        let (first, last) = ((low / step).floor(), (high / step - 1e-9).ceil().max((low / step).floor() + 1.0));
        let mut chart = Self { x, y: [first * step, last * step], ..Self::blank(title, caption) };
        for tick in (0..=((last - first) as usize).min(8)).map(|index| (first + index as f64) * step) {
            chart.line("grid", [[x[0], tick], [x[1], tick]]);
            chart.label("end", [x[0], tick], [-6.0, 4.0], unit(tick));
        }
        chart
    }

    /// Like `new`, for values of y that are logarithms to the base 10. `unit` gets the plain values.
    pub fn logarithmic(
        title: &str,
        caption: String,
        x: [f64; 2],
        [low, high]: [f64; 2],
        unit: fn(f64) -> String,
    ) -> Self {
        let y = [low.floor(), high.ceil().max(low.floor() + 1.0)];
        let mut chart = Self { x, y, ..Self::blank(title, caption) };
        for tick in (0..=((y[1] - y[0]) as usize).min(12)).map(|index| y[0] + index as f64) {
            chart.line("grid", [[x[0], tick], [x[1], tick]]);
            chart.label("end", [x[0], tick], [-6.0, 4.0], unit(10f64.powf(tick)));
        }
        chart
    }

    fn place(&self, [x, y]: [f64; 2]) -> [f64; 2] {
        let share = |value: f64, [low, high]: [f64; 2]| (value - low) / (high - low);
        [FRAME[0] + share(x, self.x) * (FRAME[1] - FRAME[0]), FRAME[3] + share(y, self.y) * (FRAME[2] - FRAME[3])]
            .map(tidy)
    }

    pub fn line(&mut self, class: &str, points: impl IntoIterator<Item = [f64; 2]>) {
        let points: Vec<String> =
            points.into_iter().map(|point| self.place(point)).map(|[x, y]| format!("{x},{y}")).collect();
        self.shapes.push(Shape::Path { class: class.into(), points: points.join(" ") });
    }

    /// Draws a rectangle between two corners. The rectangle is never too small to see.
    pub fn block(&mut self, class: &str, corners: [[f64; 2]; 2], opacity: f64, tip: String) {
        let [a, b] = corners.map(|corner| self.place(corner));
        let size = [0, 1].map(|axis| tidy((a[axis] - b[axis]).abs().max(2.0)));
        let corner = [0, 1].map(|axis| tidy((a[axis] + b[axis] - size[axis]) / 2.0));
        self.shapes.push(Shape::Box {
            class: class.into(),
            corner,
            size,
            opacity: (opacity * 100.0).round() / 100.0,
            tip,
        });
    }

    /// Draws a rectangle whose sides are at least `least` SVG units long.
    pub fn dot(&mut self, class: &str, corners: [[f64; 2]; 2], least: f64, tip: String) {
        self.block(class, corners, 1.0, tip);
        if let Some(Shape::Box { corner, size, .. }) = self.shapes.last_mut() {
            for axis in 0..2 {
                let more = (least - size[axis]).max(0.0);
                (corner[axis], size[axis]) = (tidy(corner[axis] - more / 2.0), tidy(size[axis] + more));
            }
        }
    }

    pub fn label(&mut self, class: &str, point: [f64; 2], shift: [f64; 2], text: String) {
        let [x, y] = self.place(point);
        self.shapes.push(Shape::Label { class: class.into(), at: [tidy(x + shift[0]), tidy(y + shift[1])], text });
    }

    pub fn tick(&mut self, x: f64, text: String) {
        self.label("middle", [x, self.y[0]], [0.0, 18.0], text);
    }

    /// Draws ticks at round values of x from 0, at least `least` apart.
    pub fn ticks(&mut self, least: f64, unit: impl Fn(f64) -> String) {
        let step = tick_step(self.x[1], 6.0).max(least);
        let end = self.x[1];
        let step = if least >= 1.0 { step.ceil() } else { step };
        (0..12).map(|index| f64::from(index) * step).take_while(|x| *x <= end).for_each(|x| self.tick(x, unit(x)));
    }

    /// A dashed line across the plot. Its text stands above the plot, where no data can lie.
    pub fn goal(&mut self, y: f64, text: String) {
        self.line("goal", [[self.x[0], y], [self.x[1], y]]);
        self.label("goal end", [self.x[1], self.y[1]], [0.0, -7.0], format!("- - - {text}"));
    }

    /// Shades the whole height of the plot between two values of x.
    pub fn band(&mut self, class: &str, [start, end]: [f64; 2], tip: String) {
        self.block(class, [[start, self.y[0]], [end, self.y[1]]], 0.14, tip);
    }

    pub fn au_floor(&mut self, floor: Option<f64>) {
        floor.into_iter().for_each(|floor| self.goal(floor, format!("floor {}", percent(floor))));
    }

    /// Lists the names below the plot, each in the colour of its series.
    pub fn legend(&mut self, names: impl IntoIterator<Item = String>) {
        let mut x = WIDTH;
        for (index, name) in names.into_iter().enumerate() {
            let width = 6.6 * name.chars().count() as f64 + 24.0;
            if x + width > WIDTH {
                x = FRAME[0];
                self.height += 15.0;
            }
            self.shapes.push(Shape::Label {
                class: format!("c{}", index % 8),
                at: [tidy(x), self.height - 5.0],
                text: format!("■ {name}"),
            });
            x += width;
        }
    }
}
