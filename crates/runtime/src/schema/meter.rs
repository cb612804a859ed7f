//! A bound on the work of checking a value.
//!
//! A small recursive schema can make the validator do work that grows exponentially with a value's
//! depth, and the validator has no limit of its own. But it reads values through a trait. [`Metered`]
//! implements that trait, counts each read, and unwinds out of the validator when too many are made.

use std::{
    borrow::Cow,
    cell::Cell,
    iter::Map as Mapped,
    panic::{self, AssertUnwindSafe},
    time::{Duration, Instant},
};

use jsonschema::{
    JsonType,
    json::{Array, Json, Node, NodeIdentity, Object, SerdeJson},
};
use serde_json::{Map, Number, Value, map};

/// One read can take long, as when a pattern is matched against it, so there is a time limit too.
const MAX_TIME: Duration = Duration::from_secs(5);
const READS_PER_CLOCK_CHECK: u64 = 64;
/// Half of the stack that Tokio gives a thread.
const MAX_STACK_BYTES: usize = 1 << 20;

#[derive(Clone, Copy)]
struct Budget {
    reads: u64,
    deadline: Instant,
    stack_base: usize,
}

thread_local! {
    static BUDGET: Cell<Option<Budget>> = const { Cell::new(None) };
}

/// The payload with which the validator is unwound.
struct Exhausted;

fn stack_position() -> usize {
    let marker = 0_u8;
    std::ptr::from_ref(std::hint::black_box(&marker)).addr()
}

/// The result of `work`, or `None` if it needs more than `reads` reads, or too much time or stack.
pub(super) fn within<T>(reads: u64, work: impl FnOnce() -> T) -> Option<T> {
    let budget =
        Budget { reads, deadline: Instant::now() + MAX_TIME, stack_base: stack_position() };
    // A program that aborts on a panic cannot unwind, and goes without the bound.
    BUDGET.set(cfg!(panic = "unwind").then_some(budget));
    let done = panic::catch_unwind(AssertUnwindSafe(work));
    BUDGET.set(None);
    match done {
        Ok(value) => Some(value),
        Err(cause) if cause.is::<Exhausted>() => None,
        Err(cause) => panic::resume_unwind(cause),
    }
}

fn count_read() {
    let Some(budget @ Budget { reads, deadline, stack_base }) = BUDGET.get() else { return };
    let is_late = reads.is_multiple_of(READS_PER_CLOCK_CHECK) && Instant::now() > deadline;
    if reads == 0 || is_late || stack_base.abs_diff(stack_position()) > MAX_STACK_BYTES {
        // Unlike a panic, this prints nothing.
        panic::resume_unwind(Box::new(Exhausted));
    }
    BUDGET.set(Some(Budget { reads: reads - 1, ..budget }));
}

/// `serde_json`'s values, with every read counted.
pub(super) struct Metered;

impl Json for Metered {
    type Node<'a> = &'a Value;
    type PreparedKey = String;
    type StringBuffer = ();

    const ACYCLIC: bool = true;

    fn prepare_key(key: &str) -> String {
        count_read();
        key.to_owned()
    }

    fn with_string_node<T>((): &mut (), string: &str, work: impl FnOnce(&Value) -> T) -> T {
        work(&string.into())
    }
}

/// Counts a read, and leaves the rest to the implementation for `serde_json`.
macro_rules! counted {
    ($(fn $name:ident(&self $(, $argument:ident: $kind:ty)?) -> $result:ty;)*) => {$(
        fn $name(&self $(, $argument: $kind)?) -> $result {
            count_read();
            Node::<SerdeJson>::$name(self $(, $argument)?)
        }
    )*};
}

impl<'a> Node<'a, Metered> for &'a Value {
    type Object = &'a Map<String, Value>;
    type Array = &'a [Value];
    type Number = &'a Number;

    counted! {
        fn as_object(&self) -> Option<Self::Object>;
        fn as_array(&self) -> Option<Self::Array>;
        fn as_string(&self) -> Option<Cow<'a, str>>;
        fn as_number(&self) -> Option<Self::Number>;
        fn as_boolean(&self) -> Option<bool>;
        fn is_null(&self) -> bool;
        fn json_type(&self) -> JsonType;
        fn equals_value(&self, expected: &Value) -> bool;
        fn to_value(&self) -> Cow<'a, Value>;
        fn identity(&self) -> Option<NodeIdentity>;
    }
}

impl<'a> Object<'a, Metered> for &'a Map<String, Value> {
    type Node = &'a Value;
    type MemberName = &'a str;
    type MembersIter = Mapped<map::Iter<'a>, fn((&'a String, &'a Value)) -> (&'a str, &'a Value)>;

    fn len(&self) -> usize {
        Map::len(self)
    }

    fn get(&self, key: &String) -> Option<&'a Value> {
        count_read();
        Map::get(self, key)
    }

    fn members(&self) -> Self::MembersIter {
        Map::iter(self).map(|(name, value)| {
            count_read();
            (name, value)
        })
    }
}

impl<'a> Array<'a, Metered> for &'a [Value] {
    type Node = &'a Value;
    type ElementsIter = std::slice::Iter<'a, Value>;

    fn len(&self) -> usize {
        <[Value]>::len(self)
    }

    fn elements(&self) -> Self::ElementsIter {
        <[Value]>::iter(self)
    }
}
