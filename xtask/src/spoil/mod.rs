//! `cargo xtask spoil`: spoils valid objects, one field at a time, and compares our answers with
//! kube-apiserver's.
//!
//! `valid/` has objects of every built-in kind, which `samples` reads. Each is stored on both
//! servers, in a namespace of its own. `edits` then lists the ways to spoil it, and `server` sends
//! each to both as a dry run: as a creation, as an update, and to the subresources that can change
//! the field. `answer` says how two answers differ. A difference fails the check, unless `known`
//! has it.

mod answer;
mod edits;
mod known;
mod samples;
mod server;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt};
use serde_json::Value;

use self::answer::{Answer, Difference};
use self::edits::{Edit, Schemas};
use self::known::KnownDifferences;
use self::samples::Sample;
use self::server::{Server, Write};
use crate::control_plane::ControlPlane;
use crate::served::Served;
use crate::workspace;

const REQUESTS_AT_ONCE: usize = 8;

#[derive(clap::Args)]
pub struct Args {
    /// Spoil the manifests below this folder in place of our own. They are never stored, so only
    /// creation is tried.
    #[arg(long, value_name = "FOLDER")]
    from: Option<PathBuf>,
    /// Only objects of this kind; may be repeated.
    #[arg(long = "kind", value_name = "KIND")]
    kinds: Vec<String>,
    /// Try about one in every N of the spoilt objects.
    #[arg(long, value_name = "N", default_value = "1", value_parser = clap::value_parser!(u32).range(1..))]
    one_in: u32,
    /// Decides which ones.
    #[arg(long, default_value = "1")]
    seed: u64,
    /// The kubestage program to use [default: a new build]
    #[arg(long, value_name = "FILE")]
    program: Option<PathBuf>,
}

/// One spoilt object, on its way to both servers.
struct Trial<'a> {
    sample: &'a Sample,
    write: Write,
    edit: Edit,
}

#[derive(Default)]
struct Score {
    trials: usize,
    refused_by_real: usize,
    differences: BTreeMap<Difference, usize>,
    unknown: usize,
}

struct Comparison {
    real: Server,
    ours: Server,
    known: KnownDifferences,
    score: Score,
}

pub fn run(args: &Args) -> Result<()> {
    let program = args
        .program
        .clone()
        .map_or_else(|| workspace::build("kubestage"), Ok)?;
    let plane = ControlPlane::start()?;
    let served = Served::start(&program, &["--api-only"])?;
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(async {
            let comparison = Comparison {
                real: Server::connect(&plane.kubeconfig()).await?,
                ours: Server::connect(&served.kubeconfig()).await?,
                known: KnownDifferences::load()?,
                score: Score::default(),
            };
            comparison.run(args).await
        })
}

impl Comparison {
    async fn run(mut self, args: &Args) -> Result<()> {
        let kinds = self.real.stored_kinds().await?;
        let samples = match &args.from {
            Some(folder) => samples::foreign(folder, &kinds)?,
            None => samples::own(&kinds)?,
        };
        let mut schemas = Schemas::default();
        let mut random = fastrand::Rng::with_seed(args.seed);
        for sample in &samples {
            if !args.kinds.is_empty() && !args.kinds.contains(&sample.kind.name) {
                continue;
            }
            schemas.load(&self.real, &sample.kind).await?;
            self.real.create_namespace(sample).await?;
            self.ours.create_namespace(sample).await?;
            let mut trials = vec![Trial {
                sample,
                write: Write::Create,
                edit: Edit::none(),
            }];
            // Spoiling a manifest that is invalid already would only repeat its first fault.
            if self.real.send(&trials[0]).await?.is_accepted() {
                trials.extend(Trial::all(
                    sample,
                    Write::Create,
                    &sample.to_create(),
                    &schemas,
                    &mut random,
                    args,
                ));
            }
            self.compare(&trials).await?;
            if args.from.is_some() {
                continue;
            }
            let stored = self.real.store(sample).await?;
            self.ours.store(sample).await?;
            for write in sample.updates() {
                let trials = Trial::all(sample, write, &stored, &schemas, &mut random, args);
                self.compare(&trials).await?;
            }
        }
        self.score.print();
        ensure!(
            self.score.unknown == 0,
            "{} differences are not known ones",
            self.score.unknown
        );
        let is_complete = args.from.is_none() && args.kinds.is_empty() && args.one_in == 1;
        if is_complete {
            self.known.ensure_all_seen()
        } else {
            Ok(())
        }
    }

    async fn compare(&mut self, trials: &[Trial<'_>]) -> Result<()> {
        let ask_both = async |trial| {
            let (real, ours) = futures::join!(self.real.send(trial), self.ours.send(trial));
            // A few inputs make the real server panic, and it then hangs up. Ours must always
            // answer.
            ours.map(|ours| (real.unwrap_or_else(|_| Answer::hung_up()), ours))
        };
        let answers = futures::stream::iter(trials)
            .map(ask_both)
            .buffered(REQUESTS_AT_ONCE);
        let answers: Vec<(Answer, Answer)> = answers.try_collect().await?;
        for (trial, (real, ours)) in trials.iter().zip(answers) {
            self.score.trials += 1;
            self.score.refused_by_real += usize::from(!real.is_accepted());
            let Some(difference) = Difference::between(&real, &ours) else {
                continue;
            };
            *self.score.differences.entry(difference).or_default() += 1;
            let summary = format!(
                "{difference}: {} {} {}",
                trial.sample, trial.write, trial.edit
            );
            let report = format!("{summary}\n{}", difference.explain(&real, &ours));
            let is_known = self.known.has(&report);
            if !is_known {
                self.score.unknown += 1;
                println!("{report}");
            }
        }
        Ok(())
    }
}

impl<'a> Trial<'a> {
    /// The chosen share of the ways to spoil `object` through `write`.
    fn all(
        sample: &'a Sample,
        write: Write,
        object: &Value,
        schemas: &Schemas,
        random: &mut fastrand::Rng,
        args: &Args,
    ) -> Vec<Self> {
        let mut edits = schemas.edits(&sample.kind, object);
        edits.retain(|edit| write.can_change(&edit.pointer));
        edits.retain(|_| random.u32(..args.one_in) == 0);
        edits
            .into_iter()
            .map(|edit| Self {
                sample,
                write,
                edit,
            })
            .collect()
    }
}

impl Score {
    fn print(&self) {
        let differing: usize = self.differences.values().sum();
        println!(
            "{} objects, of which kube-apiserver refuses {}",
            self.trials, self.refused_by_real
        );
        println!("the same answer: {}", self.trials - differing);
        for difference in Difference::ALL {
            println!(
                "{difference}: {}",
                self.differences.get(&difference).unwrap_or(&0)
            );
        }
    }
}
