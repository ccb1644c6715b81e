//! Lists the datasets of any HDF5 file.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};

use super::aliases::Aliases;
use super::dataset::{Dataset, unreadable};
use super::dimensions::{self, Dimensions};
use super::file::{File, Route};
use super::global_heap::GlobalHeap;
use super::header::{DATASPACE, DATATYPE, Header, LAYOUT};
use super::links::{self, Link, Target};
use super::shared::SharedMessages;
use super::superblock::{self, Opened};
use super::{attributes, sparse_matrix};
use crate::format::about::Array;
use crate::format::arrays::{ArrayFile, StoredArray};
use crate::format::interface::Index;
use crate::format::{Corruption, Object};
use crate::lang::spec::ScanOptions;

/// Each object keeps its path and the reads that reach it, so memory grows with the depth.
const MAX_GROUP_DEPTH: usize = 256;
/// A dataset whose values lie elsewhere is not passed over if it has more bytes than this, and than the whole file.
const MAX_BYTES_ELSEWHERE: u64 = 1 << 20;
/// PyTables keeps the search indexes of a table `t` in a group `_i_t`, which it hides from its users.
const PYTABLES_INDEX_PREFIX: &str = "_i_";

/// A group whose links remain to be followed.
struct Group {
    /// The group's path with a `/` at its end, or nothing for the root.
    prefix: String,
    depth: usize,
    links: Vec<Link>,
    route: Route,
}

struct Search<'a> {
    file: &'a File<'a>,
    shared: SharedMessages,
    heap: GlobalHeap,
    /// The first path that reached each object, by the address of the object.
    paths: HashMap<u64, String>,
    aliases: Aliases,
    dimensions: Dimensions,
    /// The search is breadth first, so that each object gets its shortest path.
    groups: VecDeque<Group>,
    arrays: Vec<StoredArray>,
    /// The bytes and the position in `arrays` of the largest dataset whose values lie elsewhere.
    largest_elsewhere: (u64, usize),
}

pub fn index(object: &Object, options: &ScanOptions) -> Result<Index, Corruption> {
    let Opened { file, shared, root, mut route } = superblock::open(object)?;
    let header = Header::read(&file, root)?;
    route.extend(&header.route);
    let links = links::of_group(&file, &header)?.ok_or_else(|| file.damaged("the root group", root))?;
    let mut search = Search {
        file: &file,
        shared,
        heap: GlobalHeap::default(),
        paths: HashMap::from([(root, String::new())]),
        aliases: Aliases::default(),
        dimensions: Dimensions::default(),
        groups: VecDeque::from([Group { prefix: String::new(), depth: 0, links, route: Route::new() }]),
        arrays: Vec::new(),
        largest_elsewhere: (0, 0),
    };
    while let Some(group) = search.groups.pop_front() {
        group.links.iter().try_for_each(|link| search.follow(&group, link))?;
    }
    if options.arrays.is_empty() {
        search.refuse_if_data_lies_elsewhere()?;
    }
    search.dimensions.name(&mut search.arrays);
    sparse_matrix::combine(&file, &mut search.arrays, options)?;
    // An array with several names counts once, but `arrays` may choose it by any of them.
    if !options.arrays.is_empty() {
        search.aliases.add_arrays(&mut search.arrays)?;
    }
    ArrayFile { arrays: search.arrays, stored_bytes: object.size(), metadata: route }.index(options)
}

impl Group {
    fn has(&self, name: &str) -> bool {
        self.links.binary_search_by(|link| link.name.as_str().cmp(name)).is_ok()
    }
}

impl Search<'_> {
    fn follow(&mut self, group: &Group, link: &Link) -> Result<(), Corruption> {
        let path = format!("{}{}", group.prefix, link.name);
        match &link.target {
            _ if link.name.strip_prefix(PYTABLES_INDEX_PREFIX).is_some_and(|table| group.has(table)) => {}
            Target::Hard(address) => match self.paths.entry(*address) {
                Entry::Occupied(known) => self.aliases.add(path, format!("/{}", known.get())),
                Entry::Vacant(new) => {
                    new.insert(path.clone());
                    let header = Header::read(self.file, *address)?;
                    let route = [&group.route[..], &link.route, &header.route].concat();
                    self.add_object(path, group.depth + 1, &header, route)?;
                }
            },
            // Hard links reach every object, so a soft link is at most another name.
            Target::Soft(target) => self.aliases.add(path, target.clone()),
            Target::External(other) => self.add_unreadable(path, &format!("is an external link to the file `{other}`")),
            Target::UserDefined => self.add_unreadable(path, "is a link of a user-defined kind"),
        }
        Ok(())
    }

    fn add_object(&mut self, path: String, depth: usize, header: &Header, route: Route) -> Result<(), Corruption> {
        if header.has(LAYOUT) || header.has(DATASPACE) {
            let dataset = Dataset::read(self.file, &mut self.shared, header, route)?;
            self.largest_elsewhere = self.largest_elsewhere.max((dataset.bytes_elsewhere(), self.arrays.len()));
            let attributes = attributes::read(self.file, &mut self.shared, header, &dimensions::ATTRIBUTES)?;
            self.dimensions.add(self.file, &mut self.heap, header.address, self.arrays.len(), &attributes)?;
            self.arrays.push(dataset.into_array(path, &mut self.heap)?);
        } else if let Some(links) = links::of_group(self.file, header)? {
            if depth > MAX_GROUP_DEPTH {
                return Err(Corruption::unsupported(format!("its groups are nested more than {MAX_GROUP_DEPTH} deep")));
            }
            self.groups.push_back(Group { prefix: path + "/", depth, links, route });
        } else if !header.has(DATATYPE) {
            return Err(self.file.damaged("an object header", header.address));
        }
        Ok(())
    }

    /// The labels beside a large virtual dataset must not be taken for the samples.
    fn refuse_if_data_lies_elsewhere(&self) -> Result<(), Corruption> {
        let (bytes, position) = self.largest_elsewhere;
        match self.arrays.get(position).map(|array| &array.layout) {
            Some(Err(Corruption { reason, .. })) if bytes > self.file.object.size().max(MAX_BYTES_ELSEWHERE) => {
                Err(Corruption::unsupported(reason)
                    .with_help("read those instead, or choose other datasets, as in `arrays = [\"NAME\"]`"))
            }
            _ => Ok(()),
        }
    }

    fn add_unreadable(&mut self, path: String, clause: &str) {
        let layout = Err(unreadable(&path, clause));
        let about = Array::default();
        self.arrays.push(StoredArray {
            path,
            shape: Vec::new(),
            about,
            compression: None,
            layout,
            metadata: Route::new(),
            dimension: None,
        });
    }
}
