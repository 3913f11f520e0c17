//! Decides which informers each fake reads from.
//!
//! On a real cluster every program has watches of its own, so one can fall behind while the others
//! do not. To give each fake its own would multiply the memory and the parsing, for copies that are
//! all alike until a fault strikes one. So the fakes share one set of informers, and only a fake
//! that a run's faults are aimed at gets its own. That fake lists and watches through the transport
//! under its own identity, so faults strike it as they strike the software under test.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};

use kubestage_sim::renewal::SHARED_INFORMERS;
use kubestage_sim::{Identity, Transport};
use parking_lot::Mutex;

use super::informer::KindsRead;
use super::{Api, Informers, Resource};
use crate::tasks::Tasks;

/// The field selector of each kind that a fake watches only a part of, encoded for a query.
pub type Selectors = BTreeMap<Resource, String>;

/// All the informers of a cluster.
pub struct Views {
    shared: Informers,
    transport: Transport,
    tasks: Tasks,
    /// The names of the fakes that do not share.
    apart: BTreeSet<String>,
    /// The sets of informers that belong to one fake each.
    open: Mutex<Vec<Weak<Own>>>,
    /// The kinds that each fake has read, by the names that faults know it by.
    read: Mutex<BTreeMap<Vec<String>, KindsRead>>,
}

/// The informers that one fake reads from. If they are its own, they stop when the last clone is
/// dropped.
#[derive(Clone)]
pub struct View {
    pub informers: Informers,
    own: Option<Arc<Own>>,
}

/// Informers that belong to one fake. Dropping this stops them.
struct Own(Informers);

impl Drop for Own {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl View {
    pub fn is_shared(&self) -> bool {
        self.own.is_none()
    }
}

impl Views {
    pub fn new(transport: &Transport, tasks: &Tasks, apart: BTreeSet<String>) -> Self {
        let reader = Api::new(
            transport,
            Identity::admin(SHARED_INFORMERS),
            "informers",
            None,
        );
        Self {
            shared: Informers::new(reader, Selectors::new(), tasks.clone()),
            transport: transport.clone(),
            tasks: tasks.clone(),
            apart,
            open: Mutex::default(),
            read: Mutex::default(),
        }
    }

    /// The view for code that is not a fake, such as the network.
    pub fn shared(&self) -> View {
        View {
            informers: self.shared.clone(),
            own: None,
        }
    }

    /// The view for one start of a fake. A view of its own starts empty, so a restarted fake lists
    /// again.
    pub fn open(&self, fake: &Identity, selectors: Selectors) -> View {
        let names: Vec<String> = fake.fault_names().map(str::to_owned).collect();
        let is_apart = names.iter().any(|name| self.apart.contains(name));
        let read = self.read.lock().entry(names).or_default().clone();
        if !is_apart {
            return View {
                informers: self.shared.noting_in(read),
                own: None,
            };
        }
        let reader = Api::new(&self.transport, fake.clone(), "informers", None);
        let informers = Informers::new(reader, selectors, self.tasks.clone()).noting_in(read);
        let own = Arc::new(Own(informers.clone()));
        let mut open = self.open.lock();
        open.retain(|earlier| earlier.strong_count() > 0);
        open.push(Arc::downgrade(&own));
        View {
            informers,
            own: Some(own),
        }
    }

    /// Each name of each fake, with each resource that it has read.
    pub fn watches(&self) -> BTreeSet<(String, String)> {
        let mut watches = BTreeSet::new();
        for (names, kinds) in self.read.lock().iter() {
            for name in names {
                watches.extend(
                    kinds
                        .lock()
                        .iter()
                        .map(|plural| (name.clone(), plural.clone())),
                );
            }
        }
        watches
    }

    /// Stops every informer.
    pub fn close(&self) {
        let open = std::mem::take(&mut *self.open.lock());
        for own in open.iter().filter_map(Weak::upgrade) {
            own.0.close();
        }
        self.shared.close();
    }
}
