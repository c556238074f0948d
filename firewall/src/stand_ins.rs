//! The addresses that the gate makes up for unlisted names while the user is watching. A resolver gives up within
//! seconds, so it is the proxy that waits for the user's answer. The table opens nothing for these addresses.

use std::net::{IpAddr, Ipv4Addr};
use yolo_policy::Domain;

const COUNT: usize = 250;

/// Each name has an address of its own, so that the log can name a connection to another port than the web's.
#[derive(Default)]
pub struct StandIns {
    names: Vec<Domain>,
    oldest: usize,
}

impl StandIns {
    pub fn address_for(&mut self, name: &Domain) -> IpAddr {
        if let Some(place) = self.names.iter().position(|known| known == name) {
            return address(place);
        }
        if self.names.len() < COUNT {
            self.names.push(name.clone());
            return address(self.names.len() - 1);
        }
        let place = self.oldest;
        (self.names[place], self.oldest) = (name.clone(), (place + 1) % COUNT);
        address(place)
    }

    pub fn name_of(&self, wanted: IpAddr) -> Option<&Domain> {
        self.names.iter().enumerate().find(|(place, _)| address(*place) == wanted).map(|(_, name)| name)
    }
}

/// The range is reserved for benchmarks, so it is no one's.
fn address(place: usize) -> IpAddr {
    Ipv4Addr::new(198, 18, 1, place as u8 + 1).into()
}
