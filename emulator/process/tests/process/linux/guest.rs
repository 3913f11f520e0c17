//! The guests: small programs that the tests run, which are this executable started with
//! `guest NAME`.
//!
//! Each of [`WAITS`] waits five minutes in one way, and checks the result that it gets. The other
//! guests crash, talk over sockets, or try to leave their sandbox.

#![allow(
    unsafe_code,
    reason = "the point is to make each system call as C would"
)]

use std::{
    io::{Read, Write},
    mem::zeroed,
    ptr::{null, null_mut},
    sync::{Condvar, Mutex},
    time::{Duration, Instant, SystemTime},
};

use libc::{itimerspec, timespec, timeval};

const SECONDS: i64 = 300;
const LENGTH: Duration = Duration::from_secs(SECONDS as u64);
const TIMESPEC: timespec = timespec {
    tv_sec: SECONDS,
    tv_nsec: 0,
};
const MILLISECONDS: i32 = SECONDS as i32 * 1000;

pub const WAITS: [&str; 20] = [
    "nanosleep",
    "sleep_until_a_date",
    "many_naps",
    "futex",
    "poll",
    "ppoll",
    "select",
    "epoll",
    "sigtimedwait",
    "alarm",
    "setitimer",
    "posix_timer",
    "posix_timer_thread",
    "timerfd",
    "periodic_timerfd",
    "sleep_through_ignored_signals",
    "sleep_cut_by_a_handler",
    "raw_clock",
    "exec_from_a_thread",
    "spin_until_another_thread_wakes",
];

extern "C" fn do_nothing(_: i32) {}

pub fn run(name: &str) {
    let monotonic = Instant::now();
    let wall = SystemTime::now();
    unsafe { act(name) };
    println!(
        "{} {}",
        monotonic.elapsed().as_secs(),
        wall.elapsed().unwrap().as_secs()
    );
}

unsafe fn blocked(signal: i32) -> libc::sigset_t {
    unsafe {
        let mut set = zeroed();
        libc::sigaddset(&mut set, signal);
        libc::sigprocmask(libc::SIG_BLOCK, &set, null_mut());
        set
    }
}

fn errno() -> i32 {
    std::io::Error::last_os_error().raw_os_error().unwrap()
}

fn once(after: timespec) -> itimerspec {
    itimerspec {
        it_interval: timespec {
            tv_sec: 0,
            tv_nsec: 0,
        },
        it_value: after,
    }
}

#[allow(unsafe_op_in_unsafe_fn)]
unsafe fn act(name: &str) {
    let handler = do_nothing as *const () as libc::sighandler_t;
    let mut pipe = [0; 2];
    libc::pipe(pipe.as_mut_ptr());
    let mut silent = libc::pollfd {
        fd: pipe[0],
        events: libc::POLLIN,
        revents: 0,
    };
    match name {
        "nanosleep" => assert_eq!(libc::syscall(libc::SYS_nanosleep, &TIMESPEC, 0), 0),
        "sleep_until_a_date" => {
            let date = timespec {
                tv_sec: libc::time(null_mut()) + SECONDS + 1,
                tv_nsec: 0,
            };
            assert_eq!(
                libc::clock_nanosleep(libc::CLOCK_REALTIME, libc::TIMER_ABSTIME, &date, null_mut()),
                0
            );
        }
        "many_naps" => {
            std::thread::sleep(LENGTH - Duration::from_secs(10));
            (0..1000).for_each(|_| {
                std::thread::sleep(Duration::from_millis(10) - Duration::from_micros(100))
            });
            std::thread::sleep(Duration::from_millis(200));
        }
        "futex" => assert!(
            Condvar::new()
                .wait_timeout(Mutex::new(()).lock().unwrap(), LENGTH)
                .unwrap()
                .1
                .timed_out()
        ),
        "poll" => assert_eq!(libc::poll(&mut silent, 1, MILLISECONDS), 0),
        "ppoll" => assert_eq!(libc::ppoll(&mut silent, 1, &TIMESPEC, null()), 0),
        "select" => {
            let mut set = zeroed();
            let mut left = timeval {
                tv_sec: SECONDS,
                tv_usec: 0,
            };
            libc::FD_SET(pipe[0], &mut set);
            assert_eq!(
                libc::select(pipe[0] + 1, &mut set, null_mut(), null_mut(), &mut left),
                0
            );
            assert!(!libc::FD_ISSET(pipe[0], &set) && left.tv_sec == 0);
        }
        "epoll" => assert_eq!(
            libc::epoll_wait(libc::epoll_create1(0), &mut zeroed(), 1, MILLISECONDS),
            0
        ),
        "sigtimedwait" => {
            assert_eq!(
                libc::sigtimedwait(&blocked(libc::SIGUSR1), null_mut(), &TIMESPEC),
                -1
            );
            assert_eq!(errno(), libc::EAGAIN);
        }
        "alarm" => {
            libc::signal(libc::SIGALRM, handler);
            libc::alarm(7);
            assert_eq!(libc::alarm(SECONDS as u32), 7);
            libc::pause();
        }
        "setitimer" => {
            let third = timeval {
                tv_sec: SECONDS / 3,
                tv_usec: 0,
            };
            libc::signal(libc::SIGALRM, handler);
            libc::setitimer(
                libc::ITIMER_REAL,
                &libc::itimerval {
                    it_interval: third,
                    it_value: third,
                },
                null_mut(),
            );
            (0..3).for_each(|_| _ = libc::pause());
        }
        "posix_timer" | "posix_timer_thread" => {
            let set = blocked(libc::SIGRTMIN());
            let mut event: libc::sigevent = zeroed();
            event.sigev_signo = libc::SIGRTMIN();
            event.sigev_value.sival_ptr = std::ptr::without_provenance_mut(42);
            event.sigev_notify = if name == "posix_timer" {
                libc::SIGEV_SIGNAL
            } else {
                libc::SIGEV_THREAD_ID
            };
            event.sigev_notify_thread_id = libc::gettid();
            let mut timer = zeroed();
            assert_eq!(
                libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, &mut timer),
                0
            );
            libc::timer_settime(timer, 0, &once(TIMESPEC), null_mut());
            std::thread::sleep(LENGTH / 3);
            let mut left = zeroed();
            libc::timer_gettime(timer, &mut left);
            assert_eq!(left.it_value.tv_sec, 199);
            let mut info = zeroed();
            libc::sigwaitinfo(&set, &mut info);
            assert_eq!(
                (info.si_code, info.si_value().sival_ptr.addr()),
                (libc::SI_TIMER, 42)
            );
        }
        "timerfd" | "periodic_timerfd" => {
            let timer = libc::timerfd_create(libc::CLOCK_MONOTONIC, 0);
            let minute = timespec {
                tv_sec: 60,
                tv_nsec: 0,
            };
            let periodic = name != "timerfd";
            let schedule = if periodic {
                itimerspec {
                    it_interval: minute,
                    it_value: minute,
                }
            } else {
                once(TIMESPEC)
            };
            libc::timerfd_settime(timer, 0, &schedule, null_mut());
            if periodic {
                std::thread::sleep(LENGTH + Duration::from_millis(100));
            }
            let mut expiries = 0_u64;
            libc::read(timer, (&raw mut expiries).cast(), 8);
            assert_eq!(expiries, if periodic { 5 } else { 1 });
        }
        "sleep_through_ignored_signals" => {
            let mut child = std::process::Command::new("sleep")
                .arg("100")
                .spawn()
                .unwrap();
            assert_eq!(libc::poll(&mut silent, 1, MILLISECONDS), 0);
            child.wait().unwrap();
        }
        "sleep_cut_by_a_handler" => {
            libc::signal(libc::SIGALRM, handler);
            libc::alarm(100);
            let mut left = zeroed();
            assert_eq!(libc::nanosleep(&TIMESPEC, &mut left), -1);
            assert_eq!((errno(), (left.tv_sec + 1) / 2), (libc::EINTR, 100));
            libc::nanosleep(&left, null_mut());
        }
        "raw_clock" => {
            let mut times = [zeroed::<timespec>(); 2];
            libc::syscall(
                libc::SYS_clock_gettime,
                libc::CLOCK_REALTIME,
                &raw mut times[0],
            );
            std::thread::sleep(LENGTH);
            libc::syscall(libc::SYS_gettimeofday, &raw mut times[1], 0);
            assert!((SECONDS..=SECONDS + 1).contains(&(times[1].tv_sec - times[0].tv_sec)));
        }
        "exec_from_a_thread" => {
            let mut again = std::process::Command::new(std::env::current_exe().unwrap());
            let exec = move || {
                std::os::unix::process::CommandExt::exec(again.args(["guest", "nanosleep"]))
            };
            panic!("{}", std::thread::spawn(exec).join().unwrap());
        }
        "spin_until_another_thread_wakes" => {
            std::thread::sleep(LENGTH);
            let sleeper = std::thread::spawn(|| std::thread::sleep(Duration::from_millis(50)));
            while !sleeper.is_finished() {}
        }
        "crash" => null_mut::<u8>().wrapping_add(8).write_volatile(0),
        "abort" => libc::abort(),
        "debug" => _ = libc::ptrace(libc::PTRACE_TRACEME, 0, 0, 0),
        "socket_timeout" => std::net::UdpSocket::bind("127.0.0.1:0")
            .unwrap()
            .set_read_timeout(Some(LENGTH))
            .unwrap(),
        "serve" => {
            for mut stream in std::net::TcpListener::bind("0.0.0.0:80")
                .unwrap()
                .incoming()
                .flatten()
            {
                let _ = stream.write_all(std::env::var("WORD").unwrap().as_bytes());
            }
        }
        // Two small writes and then a read, which Nagle's algorithm would hold up for real
        // milliseconds.
        "chat" => {
            let mut stream = std::net::TcpStream::connect(std::env::var("PEER").unwrap()).unwrap();
            silent.fd = std::os::fd::AsRawFd::as_raw_fd(&stream);
            for _ in 0..200 {
                stream
                    .write_all(b"a")
                    .and_then(|()| stream.write_all(b"b"))
                    .unwrap();
                assert_eq!(libc::poll(&mut silent, 1, 30_000), 1, "a false timeout");
                stream.read_exact(&mut vec![0; 200_000]).unwrap();
            }
        }
        "call" => {
            match std::net::TcpStream::connect_timeout(
                &std::env::var("PEER").unwrap().parse().unwrap(),
                LENGTH,
            ) {
                Ok(stream) => print!("{} ", std::io::read_to_string(stream).unwrap()),
                Err(error) => print!("{} ", error.kind()),
            }
        }
        "remount" => {
            let flags = libc::MS_REMOUNT | libc::MS_BIND;
            assert_eq!(
                libc::mount(null(), c"/data".as_ptr(), null(), flags, null()),
                -1
            );
            assert_eq!(libc::umount2(c"/data".as_ptr(), libc::MNT_DETACH), -1);
        }
        other => panic!("no guest is called {other}"),
    }
}
