//! The devices, caches and links of a simulation, which its phases and jobs share.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use super::tasks::Tasks;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::host;
use crate::lang::check;
use crate::lang::expr::Value;
use crate::lang::spec::{BoundPhase, BoundWorkload, Device, Kind, Node, Target, Verb};
use crate::storage::modelled::{Cache, Devices, Links, MappedReads, Route, Shared};

pub struct World {
    pub tasks: Rc<Tasks>,
    usual: Option<Device>,
    pub takes_usual: bool,
    weight: f64,
    devices: Vec<Shared<Devices>>,
    /// The result of `devices_by_location` for each job that has needed it.
    by_location: HashMap<String, HashMap<String, Option<Device>>>,
    caches: Vec<(Device, Shared<Cache>)>,
    /// The network links, by host count and bandwidth. Jobs that agree in both run on the same hosts.
    links: Vec<((u64, f64), Shared<Links>)>,
}

/// The error for storage without limits. `path` names the storage for `--set`, or is empty if `--set` cannot reach it.
pub fn no_figures(node: &Node, path: &str) -> Diagnostic {
    let what = if node.kind == Kind::Storage { String::new() } else { "the storage of ".into() };
    let message = format!("nothing says how fast {what}{} `{}` is", node.kind, node.name);
    let help = match path {
        "" => "give it a `bandwidth`, `iops` or `latency`".into(),
        _ => format!(
            "add `--set {path}.bandwidth=1GB/s`; or save what `wlrun probe` prints, and name that file with `--storage`"
        ),
    };
    Diagnostic::new(Code::MissingField, message).at(&node.span, "a simulation needs that").help(help)
}

/// The `storage` block of a dataset or a model. For a cache, this is the backing storage.
fn storage_of(owner: &Node) -> Option<&Node> {
    let outer = owner.children_of(Kind::Storage).next()?;
    outer.children_of(Kind::Storage).next().or(Some(outer))
}

fn url_of(storage: Option<&Node>) -> String {
    storage.and_then(|node| node.setting("url").value.as_ref()).unwrap_or(&Value::None).to_string()
}

/// Datasets and models at one location share one storage, so limits that are given once apply to all of them. This gives
/// the limits for each `url`, or `None` where the blocks disagree.
fn devices_by_location(part: &BoundWorkload) -> HashMap<String, Option<Device>> {
    let mut by_url = HashMap::new();
    for storage in part.settings.children.iter().filter_map(storage_of) {
        let Some(device) = check::device(storage) else { continue };
        let known = by_url.entry(url_of(Some(storage))).or_insert_with(|| Some(device.clone()));
        known.take_if(|known| *known != device);
    }
    by_url
}

fn shared<K: PartialEq, T>(known: &mut Vec<(K, Shared<T>)>, key: K, make: impl FnOnce() -> T) -> Shared<T> {
    let index = known.iter().position(|(known_key, _)| *known_key == key).unwrap_or(known.len());
    if index == known.len() {
        known.push((key, Rc::new(RefCell::new(make()))));
    }
    known[index].1.clone()
}

impl World {
    pub fn new(tasks: Rc<Tasks>, usual: Option<Device>, weight: f64) -> Self {
        Self {
            tasks,
            usual,
            takes_usual: false,
            weight,
            devices: Vec::new(),
            by_location: HashMap::new(),
            caches: Vec::new(),
            links: Vec::new(),
        }
    }

    fn devices(&mut self, spec: Device) -> Shared<Devices> {
        let known = self.devices.iter().find(|devices| devices.borrow().spec == spec).cloned();
        known.unwrap_or_else(|| {
            self.devices.push(Rc::new(RefCell::new(Devices::new(spec, self.weight))));
            self.devices[self.devices.len() - 1].clone()
        })
    }

    /// The devices that hold a dataset or a model. For a cache, these are the backing storage.
    fn holder(&mut self, part: &BoundWorkload, owner: &Node) -> Result<Shared<Devices>, Diagnostic> {
        let storage = storage_of(owner);
        let missing = || {
            no_figures(storage.unwrap_or(owner), &storage.map_or(owner.path_of("storage"), |node| node.path.clone()))
        };
        let declared = storage.and_then(check::device);
        self.takes_usual |= declared.is_none();
        let mut at_same_location = || {
            let by_url = self.by_location.entry(part.name.clone()).or_insert_with(|| devices_by_location(part));
            by_url.get(&url_of(storage)).cloned().flatten()
        };
        let spec = declared.or(self.usual.clone()).or_else(&mut at_same_location).ok_or_else(missing)?;
        Ok(self.devices(spec))
    }

    pub fn route(
        &mut self,
        part: &BoundWorkload,
        phase: &BoundPhase,
        index_requests: u64,
    ) -> Result<Route, Diagnostic> {
        let owner = part.target_node(phase.target);
        let folder = match phase.target {
            Target::Dataset(index) => part.datasets[index].generated().map(|generated| generated.path.clone()),
            Target::Model(index) => Some(part.models[index].path.clone()),
        };
        let mut tier = None;
        if let Some((spec, node)) = phase.tier.as_ref().zip(owner.children_of(Kind::Storage).next()) {
            // Each host has its own cache, but the caches may lie on shared devices.
            let device = check::device(node).ok_or_else(|| no_figures(node, &node.path))?;
            tier = Some((
                shared(&mut self.caches, device.clone(), || Cache::new(spec.capacity.get(), spec.block.get())),
                self.devices(device),
            ));
        }
        Ok(Route {
            folder: folder.unwrap_or(owner.name.clone()),
            writes: phase.verb == Verb::Write,
            has_empty_files: phase.moves_no_bytes && !phase.verb.is_metadata(),
            devices: self.holder(part, owner)?,
            source: phase
                .source
                .map(|index| self.holder(part, part.target_node(Target::Dataset(index))))
                .transpose()?,
            tier,
            links: match &phase.service {
                Some(service) => service.network.map(|rate| Rc::new(RefCell::new(Links::new(rate)))),
                None => check::network(&part.settings)
                    .map(|rate| shared(&mut self.links, (part.host_count, rate), || Links::new(rate))),
            },
            request: phase.request,
            index_requests,
            tier_counts: Default::default(),
            mapped: phase.reads_mapped_dataset().then(|| MappedReads {
                read_ahead_bytes: phase.read_ahead.bytes,
                memory_bytes: part.host_memory().unwrap_or_else(host::memory_bytes),
                counts: Default::default(),
            }),
        })
    }
}
