//! Which of a table's columns `select` keeps, or a transform takes.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError};

use globset::{Glob, GlobMatcher};

use super::dataset::Content;
use crate::base::diagnostic::{Code, Diagnostic, Span};
use crate::base::random::Key;
use crate::lang::expr::{Amount, Chain, Pick};

/// A leaf column's two names: the name of its top-level column, and its dotted path.
pub type Leaf = [String; 2];

#[derive(Debug)]
pub struct Selection {
    /// A cache of the latest leaves and the indexes chosen among them. The files of a table mostly have the same
    /// leaves.
    pub latest: Mutex<(Vec<Leaf>, Vec<usize>)>,
    pub picks: Arc<[Pick]>,
    pub chooser: Chooser,
    pub span: Span,
}

#[derive(Debug)]
pub struct Transforms {
    pub chains: Vec<Arc<Chain>>,
    pub chooser: Chooser,
    pub span: Span,
}

/// Resolves picks to columns, for one dataset and one workload's seed.
#[derive(Debug)]
pub struct Chooser {
    key: Key,
    /// The block and the popularity of each generated column.
    declared: HashMap<String, (String, f64)>,
    globs: HashMap<Arc<str>, GlobMatcher>,
}

impl Chooser {
    pub fn new<'a>(content: Option<&Content>, picks: impl IntoIterator<Item = &'a Pick>, key: Key) -> Self {
        let features = content.map_or(Vec::new(), Content::features);
        let glob = |pick: &Pick| match if let Pick::Some(among, _) = pick { &**among } else { pick } {
            Pick::Glob(text) if text.contains(['*', '?', '[', '{', '\\']) => {
                Some((text.clone(), Glob::new(text).ok()?.compile_matcher()))
            }
            _ => None,
        };
        Self {
            key,
            declared: features
                .into_iter()
                .map(|feature| (feature.column.name, (feature.block, feature.popularity)))
                .collect(),
            globs: picks.into_iter().filter_map(glob).collect(),
        }
    }

    /// The key that random picks are drawn with.
    pub fn key(&self) -> Key {
        self.key
    }

    /// The indexes in `leaves` of the columns that a pick names, in order.
    pub fn choose(&self, pick: &Pick, leaves: &[Leaf]) -> Vec<usize> {
        let indexes_where =
            |is_chosen: &dyn Fn(&Leaf) -> bool| (0..leaves.len()).filter(|at| is_chosen(&leaves[*at])).collect();
        match pick {
            Pick::Block(block) => indexes_where(&|[name, _]| {
                self.declared.get(name).is_some_and(|(declared_in, _)| **declared_in == **block)
            }),
            // A glob also matches its own text, since a name may hold brackets.
            Pick::Glob(text) => {
                let glob = self.globs.get(text);
                let matches = |name: &String| **name == **text || glob.is_some_and(|glob| glob.is_match(name));
                indexes_where(&|[name, path]| matches(name) || (path != name && matches(path)))
            }
            Pick::Some(among, amount) => {
                let mut places = self.choose(among, leaves);
                let mut names: Vec<(f64, &str)> = places.iter().map(|at| (0.0, &*leaves[*at][0])).collect();
                names.dedup();
                // Efraimidis and Spirakis: the lowest of these keys are a weighted draw without replacement.
                for (key, name) in &mut names {
                    let weight = self.declared.get(*name).map_or(1.0, |(_, popularity)| *popularity);
                    *key = -libm::log(self.key.named(name).fraction(0)) / weight.max(f64::MIN_POSITIVE * 64.0);
                }
                names.sort_by(|a, b| a.0.total_cmp(&b.0));
                let drawn = names[..amount.of(names.len() as u64) as usize].iter().map(|(_, name)| *name);
                let drawn: HashSet<&str> = drawn.collect();
                places.retain(|at| drawn.contains(&*leaves[*at][0]));
                places
            }
        }
    }

    /// The number of top-level columns that a pick names.
    fn count(&self, pick: &Pick, leaves: &[Leaf]) -> u64 {
        self.choose(pick, leaves).chunk_by(|a, b| leaves[*a][0] == leaves[*b][0]).count() as u64
    }

    /// Like [`choose`](Self::choose), but an empty choice is an error. `lack` starts the error's message, as in
    /// "`clicks` has no column".
    fn require(&self, pick: &Pick, leaves: &[Leaf], lack: &str, span: &Span) -> Result<Vec<usize>, Diagnostic> {
        let places = self.choose(pick, leaves);
        let text = pick.to_string();
        let error = match pick {
            Pick::Some(among, Amount::Count(count))
                if let Some(all) = Some(self.count(among, leaves)).filter(|all| (1..*count).contains(all)) =>
            {
                Diagnostic::new(Code::OutOfRange, format!("`{pick}` takes more than the {all} that there are"))
            }
            _ if !places.is_empty() => return Ok(places),
            Pick::Some(among, _) => {
                let message = format!("`{pick}` takes none of {}", self.require(among, leaves, lack, span)?.len());
                Diagnostic::new(Code::OutOfRange, message).help("a percentage rounds down")
            }
            _ => Diagnostic::new(Code::UnknownName, format!("{lack} `{}`", text.trim_matches('"')))
                .suggest(text.trim_matches('"'), leaves.iter().flatten().map(String::as_str)),
        };
        Err(error.at(span, "named here"))
    }
}

impl Selection {
    /// The indexes of the chosen leaves of `table`, in order.
    pub fn among(&self, leaves: &[Leaf], table: &str) -> Result<Vec<usize>, Diagnostic> {
        let lack = format!("{table} has no column");
        let mut latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        if !leaves.is_empty() && latest.0 == leaves {
            return Ok(latest.1.clone());
        }
        let mut is_chosen = vec![false; leaves.len()];
        for pick in self.picks.iter() {
            self.chooser.require(pick, leaves, &lack, &self.span)?.into_iter().for_each(|at| is_chosen[at] = true);
        }
        let places: Vec<usize> = (0..leaves.len()).filter(|at| is_chosen[*at]).collect();
        *latest = (leaves.to_vec(), places.clone());
        Ok(places)
    }
}

impl Transforms {
    /// Fails unless each chain finds its columns among the columns that are read.
    pub fn check(&self, read: &[Leaf], table: &str) -> Result<(), Diagnostic> {
        let columns: Vec<Leaf> = read.iter().map(|[name, _]| [name.clone(), name.clone()]).collect();
        let lack = format!("what is read of {table} has no column");
        let mut inputs = self.chains.iter().flat_map(|chain| chain.inputs());
        inputs.try_for_each(|pick| self.chooser.require(pick, &columns, &lack, &self.span).map(drop))
    }
}
