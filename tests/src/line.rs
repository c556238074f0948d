//! A network path that a test can break: a TCP relay between a client and its server.

use crate::process::eventually;
use std::{
    io::{Read, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream, ToSocketAddrs},
    sync::{
        Arc, Mutex, MutexGuard, Weak,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

const CLIENT: usize = 0;
const SERVER: usize = 1;

pub struct Line {
    /// Clients connect to this address.
    pub address: SocketAddr,
    listener: TcpListener,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    is_down: bool,
    connections: Vec<Weak<Connection>>,
    /// Whether data from the client, and from the server, has been lost since the line went down.
    has_lost: [bool; 2],
    has_refused: bool,
}

struct Connection {
    ends: [TcpStream; 2],
    /// Once this is set, nothing more crosses, not even the end of a stream.
    is_broken: AtomicBool,
}

impl Line {
    /// Listens on a free port of `host`, and leads each connection to `server`.
    pub fn open(host: &str, server: impl ToSocketAddrs) -> Self {
        let server = server.to_socket_addrs().unwrap().next().unwrap();
        let (listener, state) = (TcpListener::bind((host, 0)).unwrap(), Arc::default());
        let line = Self { address: listener.local_addr().unwrap(), listener: listener.try_clone().unwrap(), state };
        let state = line.state.clone();
        thread::spawn(move || {
            while let Ok((client, _)) = listener.accept() {
                connect(client, server, &state);
            }
        });
        line
    }

    /// From now on the open connections lose all that is sent, and neither end is told. New ones are closed at once.
    pub fn lose_data(&self) {
        self.go_down();
    }

    /// Closes the open connections, and each new one until `mend`.
    pub fn cut(&self) {
        self.close(&[CLIENT, SERVER]);
    }

    /// The same, but the server is never told, as when a laptop has moved to another network.
    pub fn cut_without_telling_the_server(&self) {
        self.close(&[CLIENT]);
    }

    /// Lets new connections through again.
    pub fn mend(&self) {
        let mut state = self.state();
        (state.is_down, state.has_lost, state.has_refused) = (false, [false; 2], false);
    }

    #[track_caller]
    pub fn wait_until_data_is_lost_both_ways(&self) {
        eventually("data is lost both ways", || self.state().has_lost == [true; 2]);
    }

    /// Whether a client has tried to connect since the line went down.
    pub fn has_refused(&self) -> bool {
        self.state().has_refused
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn go_down(&self) -> Vec<Arc<Connection>> {
        let mut state = self.state();
        state.is_down = true;
        let connections = Vec::from_iter(state.connections.iter().filter_map(Weak::upgrade));
        connections.iter().for_each(|connection| connection.is_broken.store(true, Ordering::SeqCst));
        connections
    }

    fn close(&self, sides: &[usize]) {
        for connection in self.go_down() {
            // It fails only if that end has closed already.
            sides.iter().for_each(|&side| _ = connection.ends[side].shutdown(Shutdown::Both));
        }
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        self.cut();
        // This ends the thread that accepts.
        let _ = socket2::SockRef::from(&self.listener).shutdown(Shutdown::Both);
    }
}

fn connect(client: TcpStream, server: SocketAddr, shared: &Arc<Mutex<State>>) {
    let mut state = shared.lock().unwrap();
    if state.is_down {
        state.has_refused = true;
        return;
    }
    let Ok(server) = TcpStream::connect(server) else { return };
    let connection = Arc::new(Connection { ends: [client, server], is_broken: AtomicBool::new(false) });
    state.connections.push(Arc::downgrade(&connection));
    for side in [CLIENT, SERVER] {
        let (connection, shared) = (connection.clone(), shared.clone());
        thread::spawn(move || relay_from(side, &connection, &shared));
    }
}

fn relay_from(side: usize, connection: &Connection, state: &Mutex<State>) {
    let (mut from, mut to) = (&connection.ends[side], &connection.ends[1 - side]);
    let is_broken = || connection.is_broken.load(Ordering::SeqCst);
    let mut buffer = vec![0; 1 << 16];
    let _ = to.set_nodelay(true);
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        if is_broken() {
            let mut state = state.lock().unwrap();
            state.has_lost[side] |= state.is_down;
        } else if to.write_all(&buffer[..length]).is_err() {
            break;
        }
    }
    if !is_broken() {
        let _ = to.shutdown(Shutdown::Write);
    }
}
