//! Older kernels, imitated by using no more of Landlock than they have. The binary has no switch for that.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::sync::Arc;
use std::time::Duration;

use super::Jail;
use crate::sandbox::session::Session;
use crate::sandbox::{Access, Config, Sandbox};
use crate::workspace::Workspace;

/// As in Linux 6.8.
const OLD_LANDLOCK: i64 = 4;

async fn run_on_old_kernel(folder: &std::path::Path, script: &str) -> String {
    let workspace = Arc::new(Workspace::new(folder).unwrap());
    let environment = vec![("PATH".to_owned(), "/usr/bin:/bin".to_owned())];
    let config = Arc::new(Config::new(workspace, environment, None));
    let jail = Jail::default();
    jail.kernel.landlock.set(OLD_LANDLOCK).unwrap();
    let sandbox = Sandbox {
        session: Arc::new(Session::new(config, None, jail)),
        jobs: Default::default(),
    };
    let access = Access {
        write: true,
        net: true,
        ..Access::default()
    };
    let process = sandbox
        .spawn(sandbox.shell(script, &access), access)
        .await
        .unwrap();
    let finished = process.finish(b"", Duration::from_secs(60), 10_000).await;
    finished.unwrap().report()
}

#[tokio::test]
async fn a_command_reaches_its_own_sockets_and_not_the_machines() {
    let folder = tempfile::tempdir().unwrap();
    let name = format!("outsider-{}", std::process::id());
    let _by_path = UnixListener::bind(folder.path().join("outsider")).unwrap();
    let _by_name =
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    let script = format!(
        r#"perl -MIO::Socket::UNIX -e '
        @own = map {{ IO::Socket::UNIX->new(Local => $_, Listen => 1) or die }} "own", "/tmp/own", "\0own-{name}";
        print IO::Socket::UNIX->new($_) ? "yes " : "no " for "own", "/tmp/own", "\0own-{name}", "outsider", "\0{name}"'"#
    );
    let report = run_on_old_kernel(folder.path(), &script).await;
    assert_eq!(report, "yes yes yes no no\n[exit status 0]");
}

#[tokio::test]
async fn a_command_signals_its_own_processes_and_no_others() {
    let folder = tempfile::tempdir().unwrap();
    let script = format!(
        "timeout 0.1 sleep 30; echo $?; sleep 30 & kill $!; wait $!; echo $?; kill -0 {} 2>/dev/null; echo $?",
        std::process::id()
    );
    let report = run_on_old_kernel(folder.path(), &script).await;
    assert!(report.starts_with("124\n143\n1\n"), "{report}");
}
