//! The functions that an expression may call, with their types.
//!
//! These are what `apiserver/pkg/cel/environment/base.go` offers to a new expression in 1.34: the libraries up to 1.33,
//! since a server must be able to roll back by one release.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::Type;
use crate::cel::Dialect;
use crate::cel::library::{authorizer, formats, network, quantities, versions};

/// The functions that turn a value into another type.
pub(in crate::cel) const CONVERSIONS: [&str; 10] =
    ["bool", "bytes", "double", "duration", "dyn", "int", "string", "timestamp", "type", "uint"];

/// Each line has names, parameters and a result, with colons between. A name that starts with a dot is a method of the
/// first parameter. `A` and `B` are any types, and a line with `T` holds for each of the types after its fourth colon.
const KUBERNETES: &str = "
    !_ : bool : bool
    -_ : T : T : double int
    _?_:_ : bool A A : A
    _==_ _!=_ : A A : bool
    _<_ _<=_ _>_ _>=_ : T T : bool : bool int uint double string bytes timestamp duration
    _<_ _<=_ _>_ _>=_ : int T : bool : double uint
    _<_ _<=_ _>_ _>=_ : uint T : bool : double int
    _<_ _<=_ _>_ _>=_ : double T : bool : int uint
    _+_ : T T : T : bytes double duration int list<A> string uint
    _+_ : duration timestamp : timestamp
    _+_ _-_ : timestamp duration : timestamp
    _-_ : T T : T : double duration int uint
    _-_ : timestamp timestamp : duration
    _*_ _/_ : T T : T : double int uint
    _%_ : T T : T : int uint
    _[_] : list<A> int : A
    _[_] : map<A,B> A : B
    _[?_] : list<A> int : optional<A>
    _[?_] : map<A,B> A : optional<B>
    _[_] _[?_] : optional<list<A>> int : optional<A>
    _[_] _[?_] : optional<map<A,B>> A : optional<B>
    @in : A T : bool : list<A> map<A,B>
    size .size : T : int : bytes list<A> map<A,B> string

    type : A : type<A>
    dyn : A : dyn
    bool : T : bool : bool string
    bytes : T : bytes : bytes string
    double : T : double : double int string uint
    duration : T : duration : duration int string
    int : T : int : int double duration string timestamp uint
    string : T : string : string bool bytes double duration int timestamp uint IP CIDR
    timestamp : T : timestamp : timestamp int string
    uint : T : uint : uint double int string

    .getFullYear .getMonth .getDayOfYear .getDayOfMonth .getDate .getDayOfWeek : timestamp : int
    .getFullYear .getMonth .getDayOfYear .getDayOfMonth .getDate .getDayOfWeek : timestamp string : int
    .getHours .getMinutes .getSeconds .getMilliseconds : T : int : timestamp duration
    .getHours .getMinutes .getSeconds .getMilliseconds : timestamp string : int

    .contains .startsWith .endsWith matches .matches : string string : bool
    .lowerAscii .upperAscii .trim strings.quote : string : string
    .charAt .substring : string int : string
    .substring : string int int : string
    .indexOf .lastIndexOf : list<A> A : int
    .indexOf .lastIndexOf : string string : int
    .indexOf .lastIndexOf : string string int : int
    .replace : string string string : string
    .replace : string string string int : string
    .find : string string : string
    .split .findAll : string string : list<string>
    .split .findAll : string string int : list<string>
    .join : list<string> : string
    .join : list<string> string : string
    .format : string list<dyn> : string

    .isSorted : list<T> : bool : int uint double bool duration timestamp string bytes
    .min .max : list<T> : T : int uint double bool duration timestamp string bytes
    .sum : list<T> : T : int uint double duration
    sets.contains sets.intersects sets.equivalent : list<A> list<A> : bool

    optional.of optional.ofNonZeroValue : A : optional<A>
    optional.none : : optional<A>
    .hasValue : optional<A> : bool
    .value : optional<A> : A
    .or : optional<A> optional<A> : optional<A>
    .orValue : optional<A> A : A
    .first .last : list<A> : optional<A>
    optional.unwrap .unwrapOpt : list<optional<A>> : list<A>

    isURL isQuantity isIP isCIDR isSemver ip.isCanonical : string : bool
    url : string : URL
    .getScheme .getHost .getHostname .getPort .getEscapedPath : URL : string
    .getQuery : URL : map<string,list<string>>

    quantity : string : Quantity
    sign .asInteger : Quantity : int
    .isInteger : Quantity : bool
    .asApproximateFloat : Quantity : double
    .add .sub : Quantity T : Quantity : Quantity int
    .isGreaterThan .isLessThan : T T : bool : Quantity Semver
    .compareTo : T T : int : Quantity Semver

    semver : string : Semver
    semver : string bool : Semver
    isSemver : string bool : bool
    .major .minor .patch : Semver : int

    ip : string : IP
    .family : IP : int
    .isUnspecified .isLoopback .isLinkLocalMulticast .isLinkLocalUnicast .isGlobalUnicast : IP : bool
    cidr : string : CIDR
    .containsIP : CIDR T : bool : string IP
    .containsCIDR : CIDR T : bool : string CIDR
    .ip : CIDR : IP
    .masked : CIDR : CIDR
    .prefixLength : CIDR : int

    format.named : string : optional<Format>
    format.dns1123Label format.dns1123Subdomain format.dns1035Label format.qualifiedName format.labelValue : : Format
    format.dns1123LabelPrefix format.dns1123SubdomainPrefix format.dns1035LabelPrefix : : Format
    format.uri format.uuid format.byte format.date format.datetime : : Format
    .validate : Format string : optional<list<string>>

    .path : Authorizer string : PathCheck
    .group : Authorizer string : GroupCheck
    .serviceAccount : Authorizer string string : Authorizer
    .resource : GroupCheck string : ResourceCheck
    .subresource .namespace .name .fieldSelector .labelSelector : ResourceCheck string : ResourceCheck
    .check : T string : Decision : PathCheck ResourceCheck
    .allowed .errored : Decision : bool
    .reason .error : Decision : string
";

/// What a scenario may call besides. Most of it comes to Kubernetes with 1.35.
const SCENARIOS: &str = "
    .distinct .reverse .sort : list<A> : list<A>
    .slice : list<A> int int : list<A>
    .flatten : list<A> : list<dyn>
    .flatten : list<A> int : list<dyn>
    lists.range : int : list<int>
    .sign : Quantity : int
    string : T : string : Quantity Semver URL
";

/// One way to call a function. Its types are kept as text, since each call gets type variables of its own.
pub(in crate::cel) struct Overload {
    pub(super) has_receiver: bool,
    pub(in crate::cel) parameters: Vec<String>,
    pub(super) result: String,
    is_for_scenarios: bool,
}

static OVERLOADS: LazyLock<HashMap<&str, Vec<Overload>>> = LazyLock::new(|| {
    let mut functions: HashMap<_, Vec<_>> = HashMap::new();
    for (table, is_for_scenarios) in [(KUBERNETES, false), (SCENARIOS, true)] {
        for line in table.lines() {
            let columns: Vec<_> = line.split(" :").map(str::trim).collect();
            let [names, parameters, result, choices @ ..] = &columns[..] else { continue };
            for choice in choices.first().unwrap_or(&"T").split(' ') {
                for name in names.split(' ') {
                    functions.entry(name.trim_start_matches('.')).or_default().push(Overload {
                        has_receiver: name.starts_with('.'),
                        parameters: parameters.split_whitespace().map(|each| each.replace('T', choice)).collect(),
                        result: result.replace('T', choice),
                        is_for_scenarios,
                    });
                }
            }
        }
    }
    functions
});

pub(in crate::cel) fn overloads(function: &str, dialect: Dialect) -> impl Iterator<Item = &'static Overload> + use<> {
    let all = OVERLOADS.get(function).into_iter().flatten();
    all.filter(move |overload| !overload.is_for_scenarios || dialect == Dialect::Scenario)
}

/// A type from the table, in which `A` is the type variable with this number, and `B` the next.
pub(super) fn read_type(text: &str, variable: usize) -> Type {
    let read = |text| read_type(text, variable);
    let (name, inside) = text.strip_suffix('>').and_then(|text| text.split_once('<')).unwrap_or((text, ""));
    match name {
        "A" => Type::Variable(variable),
        "B" => Type::Variable(variable + 1),
        "bool" => Type::Bool,
        "int" => Type::Int,
        "uint" => Type::Uint,
        "double" => Type::Double,
        "string" => Type::String,
        "bytes" => Type::Bytes,
        "duration" => Type::Duration,
        "timestamp" => Type::Timestamp,
        "list" => Type::list(read(inside)),
        "optional" => Type::optional(read(inside)),
        "type" => Type::Meta(read(inside).into()),
        "map" => {
            let (key, value) = inside.split_once(',').unwrap_or_default();
            Type::map(read(key), read(value))
        }
        "URL" => Type::Opaque(network::URL),
        "IP" => Type::Opaque(network::IP),
        "CIDR" => Type::Opaque(network::CIDR),
        "Quantity" => Type::Opaque(quantities::QUANTITY),
        "Semver" => Type::Opaque(versions::SEMVER),
        "Format" => Type::Opaque(formats::FORMAT),
        "Authorizer" => Type::Opaque(authorizer::AUTHORIZER),
        "PathCheck" => Type::Opaque(authorizer::PATH_CHECK),
        "GroupCheck" => Type::Opaque(authorizer::GROUP_CHECK),
        "ResourceCheck" => Type::Opaque(authorizer::RESOURCE_CHECK),
        "Decision" => Type::Opaque(authorizer::DECISION),
        _ => Type::Dyn,
    }
}
