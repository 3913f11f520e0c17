//! The types of CEL, and those that a schema gives to values.
//!
//! A type from a schema also knows how large its values can be, which is what the cost of a rule is
//! estimated from.
//!
//! Upstream: `k8s.io/apiserver/pkg/cel/common/schemas.go`.
//!
//! Differences: the types of objects have other names in error messages.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::rc::Rc;

use crate::schema::structural::Schema;

/// The most bytes that a request can have, which bounds everything that a schema leaves unbounded.
pub(crate) const MAX_REQUEST: u64 = 3 << 20;
/// CEL's reserved words. A property with such a name is selected as `__name__`.
const RESERVED: [&str; 21] = [
    "as",
    "break",
    "const",
    "continue",
    "else",
    "false",
    "for",
    "function",
    "if",
    "import",
    "in",
    "let",
    "loop",
    "namespace",
    "null",
    "package",
    "return",
    "true",
    "var",
    "void",
    "while",
];
/// How a property's name becomes an identifier, in the order in which the escapes are applied.
const ESCAPES: [(&str, &str); 4] = [
    ("__", "__underscores__"),
    (".", "__dot__"),
    ("-", "__dash__"),
    ("/", "__slash__"),
];

#[derive(Clone, PartialEq)]
pub(crate) enum Type {
    /// Known only when the expression runs.
    Dyn,
    /// Like `Dyn`, under the name that a device's attributes have.
    Any,
    /// The type of something that has been reported as wrong. It fits everywhere, so that the
    /// mistake is reported once.
    Error,
    Null,
    Bool,
    Int,
    Uint,
    Double,
    String,
    Bytes,
    Duration,
    Timestamp,
    List(Rc<Type>),
    Map(Rc<Type>, Rc<Type>),
    Optional(Rc<Type>),
    /// The type of a type's name, such as `int`.
    Meta(Rc<Type>),
    /// A type that only functions can look into, such as `kubernetes.Quantity`.
    Opaque(&'static str),
    Object(Rc<Object>),
    /// A type that the checker has yet to work out, by the number of its variable.
    Variable(usize),
}

pub(crate) struct Object {
    name: String,
    /// The fields, by their escaped names.
    fields: BTreeMap<String, Declared>,
    /// Whether any other field may be selected too.
    pub(super) is_open: bool,
}

/// Two places in a schema have different types, however alike they are.
impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Object {
    /// The field that `.name` selects. A reserved word needs no escape there.
    pub(super) fn field(&self, name: &str) -> Option<&Declared> {
        self.fields.get(name).or_else(|| {
            self.fields
                .get(&*escape(name))
                .filter(|_| RESERVED.contains(&name))
        })
    }

    /// The field that has exactly this name, with its escapes.
    pub(super) fn escaped_field(&self, name: &str) -> Option<&Declared> {
        self.fields.get(name)
    }
}

/// Whether `name` can be that of a variable.
pub(crate) fn is_identifier(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        && !RESERVED.contains(&name)
}

/// The identifier under which a property is selected.
pub(super) fn escape(name: &str) -> Cow<'_, str> {
    if RESERVED.contains(&name) {
        return format!("__{name}__").into();
    }
    let needed = ESCAPES.iter().filter(|(plain, _)| name.contains(plain));
    needed.fold(name.into(), |name, (plain, escaped)| {
        name.replace(plain, escaped).into()
    })
}

/// The name of the property that an identifier selects.
pub(super) fn unescape(name: &str) -> Cow<'_, str> {
    if !name.contains("__") {
        return name.into();
    }
    let word = name
        .strip_prefix("__")
        .and_then(|rest| rest.strip_suffix("__"));
    match word.filter(|word| RESERVED.contains(word)) {
        Some(word) => word.into(),
        None => ESCAPES
            .iter()
            .rev()
            .fold(name.to_owned(), |name, (plain, escaped)| {
                name.replace(escaped, plain)
            })
            .into(),
    }
}

impl Type {
    pub(crate) fn list(item: Self) -> Self {
        Self::List(Rc::new(item))
    }

    pub(crate) fn map(key: Self, value: Self) -> Self {
        Self::Map(Rc::new(key), Rc::new(value))
    }

    pub(crate) fn optional(inner: Self) -> Self {
        Self::Optional(Rc::new(inner))
    }

    /// An object whose fields have no known sizes.
    pub(crate) fn object<'a>(
        name: &str,
        fields: impl IntoIterator<Item = (&'a str, Self)>,
    ) -> Self {
        Declared::object(
            name,
            fields
                .into_iter()
                .map(|(name, of_type)| (name, Declared::scalar(of_type, 0, 1))),
        )
        .of_type
    }

    pub(super) fn is_dynamic(&self) -> bool {
        matches!(self, Self::Dyn | Self::Any)
    }

    /// The types that it is made of.
    pub(super) fn parts(&self) -> Vec<&Self> {
        match self {
            Self::List(inner) | Self::Optional(inner) | Self::Meta(inner) => vec![inner],
            Self::Map(key, value) => vec![key, value],
            _ => Vec::new(),
        }
    }

    /// The same type, made of other parts.
    pub(super) fn with_parts(&self, change: impl Fn(&Self) -> Self) -> Self {
        match self {
            Self::List(item) => Self::list(change(item)),
            Self::Map(key, value) => Self::map(change(key), change(value)),
            Self::Optional(inner) => Self::optional(change(inner)),
            Self::Meta(inner) => Self::Meta(Rc::new(change(inner))),
            other => other.clone(),
        }
    }

    /// Its name without its parts, as a running program knows it.
    pub(super) fn name(&self) -> &str {
        match self {
            Self::Dyn | Self::Variable(_) => "dyn",
            Self::Any => "google.protobuf.Any",
            Self::Error => "error",
            Self::Null => "null_type",
            Self::Bool => "bool",
            Self::Int => "int",
            Self::Uint => "uint",
            Self::Double => "double",
            Self::String => "string",
            Self::Bytes => "bytes",
            Self::Duration => "google.protobuf.Duration",
            Self::Timestamp => "google.protobuf.Timestamp",
            Self::List(_) => "list",
            Self::Map(..) => "map",
            Self::Optional(_) => "optional_type",
            Self::Meta(_) => "type",
            Self::Opaque(name) => name,
            Self::Object(object) => &object.name,
        }
    }

    /// The name that Kubernetes gives a result of the wrong type. The checker's own messages use
    /// the shorter names of `Display`.
    pub(crate) fn full_name(&self) -> String {
        let parts: Vec<_> = self.parts().into_iter().map(Self::full_name).collect();
        if parts.is_empty() {
            self.name().to_owned()
        } else {
            format!("{}({})", self.name(), parts.join(", "))
        }
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Any => f.write_str("any"),
            Self::Error => f.write_str("!error!"),
            Self::Null => f.write_str("null"),
            Self::Duration => f.write_str("duration"),
            Self::Timestamp => f.write_str("timestamp"),
            Self::List(inner) | Self::Optional(inner) | Self::Meta(inner) => {
                write!(f, "{}({inner})", self.name())
            }
            Self::Map(key, value) => write!(f, "map({key}, {value})"),
            _ => f.write_str(self.name()),
        }
    }
}

/// A type with the bounds that a schema puts on its values.
#[derive(Clone)]
pub(crate) struct Declared {
    pub(crate) of_type: Type,
    /// The most bytes, items or entries. It is 0 for numbers, booleans and objects.
    pub(super) max_size: u64,
    /// The fewest bytes that a value takes as JSON.
    pub(crate) min_bytes: u64,
    pub(super) keys: Option<Rc<Declared>>,
    /// The items of a list, or the values of a map.
    pub(super) elements: Option<Rc<Declared>>,
}

impl Declared {
    pub(super) fn scalar(of_type: Type, max_size: u64, min_bytes: u64) -> Self {
        Self {
            of_type,
            max_size,
            min_bytes,
            keys: None,
            elements: None,
        }
    }

    fn list(items: Self, max_size: u64) -> Self {
        let of_type = Type::list(items.of_type.clone());
        Self {
            elements: Some(Rc::new(items)),
            ..Self::scalar(of_type, max_size, 2)
        }
    }

    pub(super) fn map(max_key: u64, values: Self, max_size: u64) -> Self {
        let of_type = Type::map(Type::String, values.of_type.clone());
        let keys = Some(Rc::new(Self::scalar(Type::String, max_key, 2)));
        Self {
            keys,
            elements: Some(Rc::new(values)),
            ..Self::scalar(of_type, max_size, 2)
        }
    }

    pub(super) fn object<'a>(
        name: &str,
        fields: impl IntoIterator<Item = (&'a str, Self)>,
    ) -> Self {
        let fields = fields
            .into_iter()
            .map(|(name, field)| (name.to_owned(), field))
            .collect();
        Self::scalar(
            Type::Object(Rc::new(Object {
                name: name.to_owned(),
                fields,
                is_open: false,
            })),
            0,
            2,
        )
    }

    /// What a rule sees of values that follow `schema`, which is nothing if the schema gives them
    /// no type.
    ///
    /// The types of objects are named after their paths, starting from `name`.
    pub(crate) fn of(schema: &Schema, name: &str) -> Option<Self> {
        Self::read(schema, name, false)
    }

    /// Like [`Self::of`], but what the schema does not describe can be read too, as `dyn`.
    pub(super) fn of_plain(schema: &Schema) -> Self {
        Self::read(schema, "object", true).unwrap_or(Self::scalar(Type::Dyn, 0, 1))
    }

    fn read(schema: &Schema, name: &str, is_plain: bool) -> Option<Self> {
        // The room for a value's contents, without its quotes or brackets.
        let room = MAX_REQUEST - 2;
        let bound = |declared: Option<i64>| declared.map(|most| most.max(0).unsigned_abs());
        // A character takes up to four bytes.
        let max_bytes = bound(schema.max_length).map(|most| most.saturating_mul(4));
        if schema.int_or_string {
            return Some(Self::scalar(Type::Dyn, max_bytes.unwrap_or(room), 1));
        }
        Some(match (schema.r#type.as_str(), schema.format.as_str()) {
            ("boolean", _) => Self::scalar(Type::Bool, 0, 4),
            ("integer", _) => Self::scalar(Type::Int, 0, 1),
            ("number", _) => Self::scalar(Type::Double, 0, 1),
            ("string", "byte") => {
                Self::scalar(Type::Bytes, bound(schema.max_length).unwrap_or(room), 2)
            }
            ("string", "duration") => Self::scalar(Type::Duration, 32, 3),
            ("string", "date") => Self::scalar(Type::Timestamp, 12, 12),
            ("string", "date-time") => Self::scalar(Type::Timestamp, 32, 21),
            ("string", _) => {
                let longest = schema
                    .r#enum
                    .iter()
                    .map(|value| value.as_str().map_or(0, str::len) as u64)
                    .max();
                Self::scalar(Type::String, max_bytes.or(longest).unwrap_or(room), 2)
            }
            ("array", _) => {
                let items =
                    Self::read(schema.items.as_deref()?, &format!("{name}.@idx"), is_plain)?;
                // Each item needs a comma.
                let most = bound(schema.max_items).unwrap_or(room / (items.min_bytes + 1));
                Self::list(items, most)
            }
            ("object", _) => match schema
                .values
                .as_deref()
                .filter(|values| is_plain || !values.is_flag)
            {
                Some(values) => {
                    let values = Self::read(values, &format!("{name}.@elem"), is_plain)?;
                    // Each entry needs a quoted key, a colon and a comma. Kubernetes gives the keys
                    // no size at all.
                    let most =
                        bound(schema.max_properties).unwrap_or(room / (values.min_bytes + 6));
                    Self::map(0, values, most)
                }
                None => Self::read_object(schema, name, is_plain),
            },
            _ if is_plain => Self::scalar(Type::Dyn, room, 1),
            _ => return None,
        })
    }

    fn read_object(schema: &Schema, name: &str, is_plain: bool) -> Self {
        let mut fields = BTreeMap::new();
        for (key, property) in &schema.properties {
            let key = escape(key).into_owned();
            let field = Self::read(property, &format!("{name}.{key}"), is_plain);
            fields.extend(field.map(|field| (key, field)));
        }
        if schema.is_resource && !describes_its_identity(schema) {
            let text = || Self::scalar(Type::String, MAX_REQUEST - 2, 2);
            let metadata = Self::object(
                &format!("{name}.metadata"),
                [("name", text()), ("generateName", text())],
            );
            for (key, field) in [
                ("apiVersion", text()),
                ("kind", text()),
                ("metadata", metadata),
            ] {
                fields.insert(key.to_owned(), field);
            }
        }
        let needed = schema
            .properties
            .iter()
            .filter(|(key, each)| schema.required.contains(key) && each.default.is_none());
        // Each field needs two quotes, a colon and a comma.
        let sizes = needed.filter_map(|(key, _)| {
            Some(key.len() as u64 + 4 + fields.get(&*escape(key))?.min_bytes)
        });
        let min_bytes = 2 + sizes.sum::<u64>();
        let object = Object {
            name: name.to_owned(),
            fields,
            is_open: is_plain && schema.preserves_unknown,
        };
        Self::scalar(Type::Object(Rc::new(object)), 0, min_bytes)
    }
}

/// Whether a resource's schema has all the fields that every rule may read. If it lacks one, the
/// standard types replace its own for all of them.
fn describes_its_identity(schema: &Schema) -> bool {
    let has_texts = |schema: &Schema, keys: [&str; 2]| {
        keys.iter().all(|key| {
            schema
                .properties
                .get(*key)
                .is_some_and(|property| property.r#type == "string")
        })
    };
    has_texts(schema, ["apiVersion", "kind"])
        && schema
            .properties
            .get("metadata")
            .is_some_and(|metadata| has_texts(metadata, ["name", "generateName"]))
}
