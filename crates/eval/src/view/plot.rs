//! Quality against cost, for several models.

use llm_do_ui_state::preview::cost;

use super::{
    Block, Section,
    measures::score_name,
    wording::{model_name, number, percent},
};
use crate::{ModelReport, Report};

/// A point for each model. Cost goes from left to right, and quality upwards.
pub struct Plot {
    /// What is shown against what.
    pub caption: String,
    /// The cost at the left, in the middle and at the right.
    pub costs: [String; 3],
    /// The quality at the bottom, in the middle and at the top.
    pub qualities: [String; 3],
    /// The cheapest comes first.
    pub points: Vec<Point>,
}

/// A model in a plot.
pub struct Point {
    /// Its name.
    pub model: String,
    /// As text.
    pub cost: String,
    /// As text.
    pub quality: String,
    /// Its cost, from 0 to 1.
    pub x: f64,
    /// Its quality, from 0 to 1.
    pub y: f64,
    /// The 95% interval of `y`.
    pub interval: Option<[f64; 2]>,
}

/// A model's quality, and the interval of that.
type Quality<'a> = (&'a ModelReport, f64, Option<[f64; 2]>);

/// A scale of quality, with its ends and the way to show a value.
struct Scale<'a> {
    name: &'a str,
    ends: [f64; 2],
    show: fn(f64) -> String,
}

pub(super) fn sections(report: &Report) -> Option<Section> {
    // An error is cheap and has no quality, so it counts as not passed here.
    let rates = report.models.iter().filter(|model| model.pass_rate.is_some()).map(|model| {
        let decided = model.counts.decided() as f64 / model.counts.total() as f64;
        let interval = model.case_interval.filter(|_| model.counts.errors == 0);
        (model, model.pass_rate.unwrap_or(0.0) * decided, interval)
    });
    let scale = Scale {
        name: "The share of all trials that passed",
        ends: [0.0, 1.0],
        show: |it| percent(Some(it)),
    };
    let mut plots = Vec::from_iter(Plot::of(&scale, &rates.collect::<Vec<_>>()));
    for first in &report.models.first()?.metrics.scores {
        let means = report.models.iter().filter_map(|model| {
            let score = model.metrics.scores.iter().find(|it| it.name == first.name)?;
            Some((model, score.mean?, score.case_interval))
        });
        let means: Vec<_> = means.collect();
        let values = || means.iter().flat_map(|&(_, mean, interval)| interval.unwrap_or([mean; 2]));
        let ends = [values().fold(0.0, f64::min), values().fold(0.0, f64::max)];
        let name = format!("The mean of {}", score_name(first));
        plots.extend(Plot::of(&Scale { name: &name, ends, show: number }, &means));
    }
    Some(Section::titled("Quality against cost", plots.into_iter().map(Block::Plot).collect()))
}

/// Where `value` is between `ends`, from 0 to 1.
fn position(value: f64, [low, high]: [f64; 2]) -> f64 {
    if high > low { ((value - low) / (high - low)).clamp(0.0, 1.0) } else { 0.0 }
}

impl Plot {
    /// `None` unless there are models to compare.
    fn of(scale: &Scale<'_>, qualities: &[Quality<'_>]) -> Option<Self> {
        if qualities.len() < 2 {
            return None;
        }
        let usages = || qualities.iter().map(|(model, ..)| model.figures().usage);
        let prices: Option<Vec<_>> = usages().map(|usage| usage.cost_usd).collect();
        let (unit, costs, show): (_, _, fn(f64) -> String) = match prices {
            Some(prices) if prices.iter().any(|&usd| usd > 0.0) => {
                ("cost", prices, |usd| cost(Some(usd)))
            }
            _ => {
                let tokens = usages().map(|usage| usage.total_tokens() as f64).collect();
                ("tokens, as not every model has a price", tokens, |it| format!("{it:.0} tokens"))
            }
        };
        let dearest = costs.iter().copied().fold(0.0, f64::max);
        let point = |(&(model, quality, interval), cost): (&Quality<'_>, f64)| Point {
            model: model_name(model),
            cost: show(cost),
            quality: (scale.show)(quality),
            x: position(cost, [0.0, dearest]),
            y: position(quality, scale.ends),
            interval: interval.map(|bounds| bounds.map(|bound| position(bound, scale.ends))),
        };
        let mut points: Vec<_> = qualities.iter().zip(costs).map(point).collect();
        points.sort_by(|a, b| a.x.total_cmp(&b.x));
        let [low, high] = scale.ends;
        Some(Self {
            caption: format!("{}, against the eval's {unit}", scale.name),
            costs: [0.0, dearest / 2.0, dearest].map(show),
            qualities: [low, low.midpoint(high), high].map(scale.show),
            points,
        })
    }
}
