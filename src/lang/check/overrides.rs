//! Routes each `--set` to the top-level declaration that it changes.

use super::evaluator::{Assignment, BlockId, Evaluator, Part, Placed, Right};
use crate::base::diagnostic::{Code, Diagnostic, Source, Span, closest};
use crate::base::human;
use crate::lang::expr::Value;
use crate::lang::spec::{Kind, fields};
use crate::lang::syntax;
use crate::lang::syntax::tree::{Item, Name};

#[derive(Default)]
pub struct Overrides {
    /// The assignments, each with the index of the file to whose top level it applies.
    pub assignments: Vec<(usize, Assignment)>,
}

impl Overrides {
    pub fn from_arguments(
        plain: &mut Evaluator,
        workload: &Span,
        sets: &[String],
        errors: &mut Vec<Diagnostic>,
    ) -> Self {
        let mut overrides = Self::default();
        for set in sets {
            let source = Source::argument("--set", set.as_str());
            let span = |start, end| Span::new(&source, start, end);
            let added = match set.find('=') {
                Some(equals) => syntax::parse_path(&span(0, equals)).and_then(|path| {
                    overrides.add(
                        plain,
                        workload,
                        path,
                        Right::Argument(span(equals + 1, set.len())),
                        span(0, set.len()),
                    )
                }),
                None => Err(Diagnostic::new(Code::Syntax, "`--set` takes PATH=EXPR")
                    .at(&span(0, set.len()), "expected `=` and a value")
                    .help("for example: --set train.workers=8")),
            };
            errors.extend(added.err());
        }
        overrides
    }

    /// Drops the pins for blocks that the reference lacks. Comparing the workload with the reference reports those
    /// blocks.
    pub fn from_pins(plain: &mut Evaluator, reference: &Span, pins: &[(String, Value)]) -> Self {
        let mut overrides = Self::default();
        for (path, value) in pins {
            let whole = Span::new(&Source::new("rules", path.as_str()), 0, path.len());
            if let Ok(path) = syntax::parse_path(&whole) {
                _ = overrides.add(plain, reference, path, Right::Pinned(value.clone()), whole);
            }
        }
        overrides
    }

    fn add(
        &mut self,
        plain: &mut Evaluator,
        workload: &Span,
        path: Vec<Name>,
        right: Right,
        span: Span,
    ) -> Result<(), Diagnostic> {
        let Ok(root) = plain.top_level(workload) else { return Ok(()) };
        let head = path[0].text();
        let block = &plain.blocks[root];
        let is_field = fields::find(Kind::Workload, head).is_some();
        let is_in_workload = block.declared_names().any(|name| name == head) || block.fields.contains_key(head);
        let declares = |file: &usize| {
            let top = &plain.blocks[*file];
            // Only a `param` takes priority over an unset field, so that new fields never capture old names.
            if is_field {
                top.bindings.get(head).is_some_and(|slot| slot.is_param)
            } else {
                top.declared_names().any(|name| name == head)
            }
        };
        let mut files: Vec<usize> = (0..plain.program.files.len()).filter(declares).collect();
        if files.first() == Some(&0) {
            files.truncate(1);
        }
        let targets = match plain.aliased(0, head) {
            _ if is_in_workload || (is_field && (files.is_empty() || matches!(right, Right::Pinned(_)))) => {
                vec![(plain.file_of(workload), [std::slice::from_ref(workload), &path].concat())]
            }
            Some(Ok(file))
                if path.len() > 1 && plain.blocks[file].declared_names().any(|name| name == path[1].text()) =>
            {
                vec![(file, path[1..].to_vec())]
            }
            _ if files.is_empty() => return Err(unknown(plain, root, &path[0])),
            _ => files.into_iter().map(|file| (file, path.clone())).collect(),
        };
        for (file, path) in targets {
            let override_index = Some(self.assignments.len());
            self.assignments
                .push((file, Assignment { path, right: right.clone(), span: span.clone(), override_index }));
        }
        Ok(())
    }

    /// An error for each `--set` that the workload did not use exactly once.
    pub fn unused(&self, evaluator: &Evaluator) -> Vec<Diagnostic> {
        let check = |routes: &[(usize, Assignment)]| {
            let is_used = |assignment: &Assignment| {
                assignment.override_index.is_some_and(|index| evaluator.used_overrides.contains(&index))
            };
            let used: Vec<&str> =
                routes.iter().filter(|route| is_used(&route.1)).map(|route| &*evaluator.blocks[route.0].name).collect();
            let span = &routes[0].1.span;
            match used.len() {
                1 => None,
                0 => Some(
                    Diagnostic::new(Code::UnusedOverride, "this `--set` has no effect")
                        .at(span, "the workload does not use this value"),
                ),
                _ => Some(
                    Diagnostic::new(
                        Code::AmbiguousName,
                        format!("this name is declared in {}", human::series(used, "and")),
                    )
                    .at(span, "ambiguous")
                    .help("import one `as NAME`, and start the path with `NAME.`"),
                ),
            }
        };
        self.assignments.chunk_by(|a, b| a.1.span == b.1.span).filter_map(check).collect()
    }
}

fn unknown(plain: &Evaluator, root: BlockId, head: &Name) -> Diagnostic {
    let name = head.text();
    let workload = &plain.blocks[root];
    let error = Diagnostic::new(
        Code::UnknownField,
        format!("workload `{}` has no field, block or `param` named `{name}`", workload.name),
    )
    .at(head, "unknown name");
    let declares = |placed: &Placed| matches!(&placed.part, Part::Block(block) if block.items.iter().any(|item| matches!(item, Item::Block(inner) if inner.name.text() == name)));
    if let Some(outer) = workload.inners.iter().find(|inner| inner.definitions.iter().any(declares)) {
        return error.help(format!("did you mean `{}.{name}`?", outer.name.text()));
    }
    let inner_fields = workload.inners.iter().filter_map(|inner| {
        let field = closest(name, fields::of(inner.kind).map(|field| field.name));
        let exact = fields::find(inner.kind, name).map(|field| field.name);
        Some((exact.is_none(), format!("{}.{}", inner.name.text(), exact.or(field)?)))
    });
    let (near, exact): (Vec<_>, Vec<_>) = inner_fields.partition(|(is_near, _)| *is_near);
    let files = &plain.blocks[..plain.program.files.len()];
    let known = workload.settable_names().chain(files.iter().flat_map(|file| file.settable_names()));
    let paths = |found: Vec<(bool, String)>| found.into_iter().map(|(_, path)| path).collect::<Vec<_>>();
    let meant = match closest(name, known) {
        Some(meant) if exact.is_empty() => vec![meant.to_string()],
        _ if exact.is_empty() => paths(near),
        _ => paths(exact),
    };
    if meant.is_empty() { error } else { error.help(format!("did you mean {}?", human::quoted(meant, "or"))) }
}
