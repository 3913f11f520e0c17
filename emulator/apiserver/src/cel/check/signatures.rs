//! The names and types of the functions that an expression may call.
//!
//! These are what Kubernetes 1.34 offers to a new expression: the libraries up to 1.33, since a
//! server must be able to roll back by one release. `library` has the code that runs them.
//!
//! Upstream: `k8s.io/apiserver/pkg/cel/environment/base.go`,
//! `google/cel-go/common/stdlib/standard.go`.

use self::Pattern::{
    A, B, Bool, Bytes, Double, Duration, Dyn, Int, List, Map, Meta, Opaque, Optional, String, T,
    Timestamp, Uint,
};
use crate::cel::library::{authorizer, formats, network, quantities, versions};

/// A type as a signature gives it, which may have placeholders.
#[derive(Clone, Copy)]
pub(in crate::cel) enum Pattern {
    /// Any type, which is the same wherever it stands in one signature.
    A,
    /// A second such type.
    B,
    /// Each of the signature's `choices` in turn.
    T,
    Dyn,
    Bool,
    Int,
    Uint,
    Double,
    String,
    Bytes,
    Duration,
    Timestamp,
    List(&'static Pattern),
    Map(&'static Pattern, &'static Pattern),
    Optional(&'static Pattern),
    Meta(&'static Pattern),
    Opaque(&'static str),
}

const URL: Pattern = Opaque(network::URL);
const IP: Pattern = Opaque(network::IP);
const CIDR: Pattern = Opaque(network::CIDR);
const QUANTITY: Pattern = Opaque(quantities::QUANTITY);
const SEMVER: Pattern = Opaque(versions::SEMVER);
const FORMAT: Pattern = Opaque(formats::FORMAT);
const AUTHORIZER: Pattern = Opaque(authorizer::AUTHORIZER);
const PATH_CHECK: Pattern = Opaque(authorizer::PATH_CHECK);
const GROUP_CHECK: Pattern = Opaque(authorizer::GROUP_CHECK);
const RESOURCE_CHECK: Pattern = Opaque(authorizer::RESOURCE_CHECK);
const DECISION: Pattern = Opaque(authorizer::DECISION);

/// The parameters and the result that some functions share.
#[derive(Clone, Copy)]
pub(super) struct Signature {
    pub(super) names: &'static [&'static str],
    /// Whether they are methods of their first parameter.
    pub(super) has_receiver: bool,
    pub(super) parameters: &'static [Pattern],
    pub(super) result: Pattern,
    /// The types that `T` stands for. Each makes an overload of its own.
    pub(super) choices: &'static [Pattern],
}

const fn functions(
    names: &'static [&'static str],
    parameters: &'static [Pattern],
    result: Pattern,
) -> Signature {
    // A signature without a `T` needs one choice to make one overload. Its type does not matter.
    Signature {
        names,
        has_receiver: false,
        parameters,
        result,
        choices: &[Dyn],
    }
}

const fn methods(
    names: &'static [&'static str],
    parameters: &'static [Pattern],
    result: Pattern,
) -> Signature {
    Signature {
        has_receiver: true,
        ..functions(names, parameters, result)
    }
}

impl Signature {
    const fn for_each(self, choices: &'static [Pattern]) -> Self {
        Self { choices, ..self }
    }
}

/// What every expression may call. The checker tries a function's overloads in this order.
pub(super) const KUBERNETES: &[Signature] = &[
    // Operators and `size`
    functions(&["!_"], &[Bool], Bool),
    functions(&["-_"], &[T], T).for_each(&[Double, Int]),
    functions(&["_?_:_"], &[Bool, A, A], A),
    functions(&["_==_", "_!=_"], &[A, A], Bool),
    functions(&["_<_", "_<=_", "_>_", "_>=_"], &[T, T], Bool)
        .for_each(&[Bool, Int, Uint, Double, String, Bytes, Timestamp, Duration]),
    functions(&["_<_", "_<=_", "_>_", "_>=_"], &[Int, T], Bool).for_each(&[Double, Uint]),
    functions(&["_<_", "_<=_", "_>_", "_>=_"], &[Uint, T], Bool).for_each(&[Double, Int]),
    functions(&["_<_", "_<=_", "_>_", "_>=_"], &[Double, T], Bool).for_each(&[Int, Uint]),
    functions(&["_+_"], &[T, T], T).for_each(&[
        Bytes,
        Double,
        Duration,
        Int,
        List(&A),
        String,
        Uint,
    ]),
    functions(&["_+_"], &[Duration, Timestamp], Timestamp),
    functions(&["_+_", "_-_"], &[Timestamp, Duration], Timestamp),
    functions(&["_-_"], &[T, T], T).for_each(&[Double, Duration, Int, Uint]),
    functions(&["_-_"], &[Timestamp, Timestamp], Duration),
    functions(&["_*_", "_/_"], &[T, T], T).for_each(&[Double, Int, Uint]),
    functions(&["_%_"], &[T, T], T).for_each(&[Int, Uint]),
    functions(&["_[_]"], &[List(&A), Int], A),
    functions(&["_[_]"], &[Map(&A, &B), A], B),
    functions(&["_[?_]"], &[List(&A), Int], Optional(&A)),
    functions(&["_[?_]"], &[Map(&A, &B), A], Optional(&B)),
    functions(
        &["_[_]", "_[?_]"],
        &[Optional(&List(&A)), Int],
        Optional(&A),
    ),
    functions(
        &["_[_]", "_[?_]"],
        &[Optional(&Map(&A, &B)), A],
        Optional(&B),
    ),
    functions(&["@in"], &[A, T], Bool).for_each(&[List(&A), Map(&A, &B)]),
    functions(&["size"], &[T], Int).for_each(&[Bytes, List(&A), Map(&A, &B), String]),
    methods(&["size"], &[T], Int).for_each(&[Bytes, List(&A), Map(&A, &B), String]),
    // Conversions
    functions(&["type"], &[A], Meta(&A)),
    functions(&["dyn"], &[A], Dyn),
    functions(&["bool"], &[T], Bool).for_each(&[Bool, String]),
    functions(&["bytes"], &[T], Bytes).for_each(&[Bytes, String]),
    functions(&["double"], &[T], Double).for_each(&[Double, Int, String, Uint]),
    functions(&["duration"], &[T], Duration).for_each(&[Duration, Int, String]),
    functions(&["int"], &[T], Int).for_each(&[Int, Double, Duration, String, Timestamp, Uint]),
    functions(&["string"], &[T], String).for_each(&[
        String, Bool, Bytes, Double, Duration, Int, Timestamp, Uint, IP, CIDR,
    ]),
    functions(&["timestamp"], &[T], Timestamp).for_each(&[Timestamp, Int, String]),
    functions(&["uint"], &[T], Uint).for_each(&[Uint, Double, Int, String]),
    // Times and durations
    methods(
        &[
            "getFullYear",
            "getMonth",
            "getDayOfYear",
            "getDayOfMonth",
            "getDate",
            "getDayOfWeek",
        ],
        &[Timestamp],
        Int,
    ),
    methods(
        &[
            "getFullYear",
            "getMonth",
            "getDayOfYear",
            "getDayOfMonth",
            "getDate",
            "getDayOfWeek",
        ],
        &[Timestamp, String],
        Int,
    ),
    methods(
        &["getHours", "getMinutes", "getSeconds", "getMilliseconds"],
        &[T],
        Int,
    )
    .for_each(&[Timestamp, Duration]),
    methods(
        &["getHours", "getMinutes", "getSeconds", "getMilliseconds"],
        &[Timestamp, String],
        Int,
    ),
    // Strings
    functions(&["matches"], &[String, String], Bool),
    methods(
        &["contains", "startsWith", "endsWith", "matches"],
        &[String, String],
        Bool,
    ),
    functions(&["strings.quote"], &[String], String),
    methods(&["lowerAscii", "upperAscii", "trim"], &[String], String),
    methods(&["charAt", "substring"], &[String, Int], String),
    methods(&["substring"], &[String, Int, Int], String),
    methods(&["indexOf", "lastIndexOf"], &[List(&A), A], Int),
    methods(&["indexOf", "lastIndexOf"], &[String, String], Int),
    methods(&["indexOf", "lastIndexOf"], &[String, String, Int], Int),
    methods(&["replace"], &[String, String, String], String),
    methods(&["replace"], &[String, String, String, Int], String),
    methods(&["find"], &[String, String], String),
    methods(&["split", "findAll"], &[String, String], List(&String)),
    methods(&["split", "findAll"], &[String, String, Int], List(&String)),
    methods(&["join"], &[List(&String)], String),
    methods(&["join"], &[List(&String), String], String),
    methods(&["format"], &[String, List(&Dyn)], String),
    // Lists and sets
    methods(&["isSorted"], &[List(&T)], Bool)
        .for_each(&[Int, Uint, Double, Bool, Duration, Timestamp, String, Bytes]),
    methods(&["min", "max"], &[List(&T)], T)
        .for_each(&[Int, Uint, Double, Bool, Duration, Timestamp, String, Bytes]),
    methods(&["sum"], &[List(&T)], T).for_each(&[Int, Uint, Double, Duration]),
    functions(
        &["sets.contains", "sets.intersects", "sets.equivalent"],
        &[List(&A), List(&A)],
        Bool,
    ),
    // Optionals
    functions(
        &["optional.of", "optional.ofNonZeroValue"],
        &[A],
        Optional(&A),
    ),
    functions(&["optional.none"], &[], Optional(&A)),
    methods(&["hasValue"], &[Optional(&A)], Bool),
    methods(&["value"], &[Optional(&A)], A),
    methods(&["or"], &[Optional(&A), Optional(&A)], Optional(&A)),
    methods(&["orValue"], &[Optional(&A), A], A),
    methods(&["first", "last"], &[List(&A)], Optional(&A)),
    functions(&["optional.unwrap"], &[List(&Optional(&A))], List(&A)),
    methods(&["unwrapOpt"], &[List(&Optional(&A))], List(&A)),
    // Tests of text, and URLs
    functions(
        &[
            "isURL",
            "isQuantity",
            "isIP",
            "isCIDR",
            "isSemver",
            "ip.isCanonical",
        ],
        &[String],
        Bool,
    ),
    functions(&["url"], &[String], URL),
    methods(
        &[
            "getScheme",
            "getHost",
            "getHostname",
            "getPort",
            "getEscapedPath",
        ],
        &[URL],
        String,
    ),
    methods(&["getQuery"], &[URL], Map(&String, &List(&String))),
    // Quantities
    functions(&["quantity"], &[String], QUANTITY),
    functions(&["sign"], &[QUANTITY], Int),
    methods(&["asInteger"], &[QUANTITY], Int),
    methods(&["isInteger"], &[QUANTITY], Bool),
    methods(&["asApproximateFloat"], &[QUANTITY], Double),
    methods(&["add", "sub"], &[QUANTITY, T], QUANTITY).for_each(&[QUANTITY, Int]),
    methods(&["isGreaterThan", "isLessThan"], &[T, T], Bool).for_each(&[QUANTITY, SEMVER]),
    methods(&["compareTo"], &[T, T], Int).for_each(&[QUANTITY, SEMVER]),
    // Semantic versions
    functions(&["semver"], &[String], SEMVER),
    functions(&["semver"], &[String, Bool], SEMVER),
    functions(&["isSemver"], &[String, Bool], Bool),
    methods(&["major", "minor", "patch"], &[SEMVER], Int),
    // IP addresses and ranges
    functions(&["ip"], &[String], IP),
    methods(&["family"], &[IP], Int),
    methods(
        &[
            "isUnspecified",
            "isLoopback",
            "isLinkLocalMulticast",
            "isLinkLocalUnicast",
            "isGlobalUnicast",
        ],
        &[IP],
        Bool,
    ),
    functions(&["cidr"], &[String], CIDR),
    methods(&["containsIP"], &[CIDR, T], Bool).for_each(&[String, IP]),
    methods(&["containsCIDR"], &[CIDR, T], Bool).for_each(&[String, CIDR]),
    methods(&["ip"], &[CIDR], IP),
    methods(&["masked"], &[CIDR], CIDR),
    methods(&["prefixLength"], &[CIDR], Int),
    // Named formats
    functions(&["format.named"], &[String], Optional(&FORMAT)),
    functions(
        &[
            "format.dns1123Label",
            "format.dns1123Subdomain",
            "format.dns1035Label",
            "format.qualifiedName",
            "format.labelValue",
        ],
        &[],
        FORMAT,
    ),
    functions(
        &[
            "format.dns1123LabelPrefix",
            "format.dns1123SubdomainPrefix",
            "format.dns1035LabelPrefix",
        ],
        &[],
        FORMAT,
    ),
    functions(
        &[
            "format.uri",
            "format.uuid",
            "format.byte",
            "format.date",
            "format.datetime",
        ],
        &[],
        FORMAT,
    ),
    methods(&["validate"], &[FORMAT, String], Optional(&List(&String))),
    // The authorizer
    methods(&["path"], &[AUTHORIZER, String], PATH_CHECK),
    methods(&["group"], &[AUTHORIZER, String], GROUP_CHECK),
    methods(
        &["serviceAccount"],
        &[AUTHORIZER, String, String],
        AUTHORIZER,
    ),
    methods(&["resource"], &[GROUP_CHECK, String], RESOURCE_CHECK),
    methods(
        &[
            "subresource",
            "namespace",
            "name",
            "fieldSelector",
            "labelSelector",
        ],
        &[RESOURCE_CHECK, String],
        RESOURCE_CHECK,
    ),
    methods(&["check"], &[T, String], DECISION).for_each(&[PATH_CHECK, RESOURCE_CHECK]),
    methods(&["allowed", "errored"], &[DECISION], Bool),
    methods(&["reason", "error"], &[DECISION], String),
];

/// What a scenario may call besides. Most of it comes to Kubernetes with 1.35.
pub(super) const SCENARIOS: &[Signature] = &[
    methods(&["distinct", "reverse", "sort"], &[List(&A)], List(&A)),
    methods(&["slice"], &[List(&A), Int, Int], List(&A)),
    methods(&["flatten"], &[List(&A)], List(&Dyn)),
    methods(&["flatten"], &[List(&A), Int], List(&Dyn)),
    functions(&["lists.range"], &[Int], List(&Int)),
    methods(&["sign"], &[QUANTITY], Int),
    functions(&["string"], &[T], String).for_each(&[QUANTITY, SEMVER, URL]),
];
