//! The macOS sandbox: a `sandbox-exec` profile, in which the last matching rule wins. Other systems have none.

use std::path::Path;
use std::process::Stdio;

use anyhow::Result;
use tokio::process::Command;

use super::{Access, Process, spawn_unconfined};
use crate::workspace::Workspace;
use crate::workspace::survey::Findings;

const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";

const BASE: &str = r#"(version 1) (deny default)
(allow process-exec process-fork sysctl-read file-read-metadata)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read* (literal "/") (subpath "/private/etc") (subpath "/private/var/db/timezone") (subpath "/System/Cryptexes"))
(allow file-read* (literal "/dev/zero") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write* (literal "/dev/null") (subpath "/dev/fd"))
"#;

const NETWORK: &str = r#"(allow network* (local ip) (remote ip)) (allow system-socket)
(allow network-outbound (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup (global-name "com.apple.trustd.agent") (global-name "com.apple.SystemConfiguration.configd"))
"#;

#[derive(Default)]
pub struct Jail {}

impl Jail {
    pub fn shortfall(&self, _: Access) -> Option<&'static str> {
        (!Path::new(SANDBOX_EXEC).exists()).then_some("this system has no sandbox")
    }

    pub fn spawn(
        &self,
        command: Command,
        workspace: &Workspace,
        scratch: &Path,
        findings: Findings,
        access: Access,
    ) -> Result<Process> {
        if self.shortfall(access).is_some() {
            return spawn_unconfined(command);
        }
        let mut confined = Command::new(SANDBOX_EXEC);
        let mut profile = String::from(BASE) + if access.net { NETWORK } else { "" };
        // Paths go in as parameters, so no name can be read as part of the profile.
        let mut rule = |verdict: &str, filter: &str, path: &Path| {
            let name = format!("P{}", profile.len());
            confined
                .arg("-D")
                .arg([name.as_ref(), path.as_os_str()].join("=".as_ref()));
            profile += &format!("({verdict} ({filter} (param \"{name}\")))\n");
        };
        if access.read {
            rule("allow file-read*", "subpath", Path::new("/"));
        }
        if workspace.contains(&workspace.root) {
            rule(
                if access.write {
                    "allow file-read* file-write*"
                } else {
                    "allow file-read*"
                },
                "subpath",
                &workspace.root,
            );
        }
        let public = workspace.public_places();
        public
            .iter()
            .for_each(|place| rule("allow file-read*", "subpath", place));
        for secret in &findings.secret {
            rule("deny file-read* file-write*", "subpath", secret);
            public
                .iter()
                .filter(|place| place.starts_with(secret))
                .for_each(|place| rule("allow file-read*", "subpath", place));
        }
        findings
            .protected
            .iter()
            .for_each(|path| rule("deny file-write*", "subpath", path));
        findings
            .forbidden()
            .for_each(|path| rule("deny file-write*", "literal", &path));
        // Rules go by path, so renaming a folder above one would escape it.
        let above = findings
            .secret
            .iter()
            .chain(&findings.protected)
            .flat_map(|path| path.ancestors().skip(1));
        above
            .filter(|folder| workspace.contains(folder))
            .for_each(|folder| rule("deny file-write-unlink", "literal", folder));
        rule("allow file-read* file-write*", "subpath", scratch);

        let inner = command.as_std();
        let environment = inner
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?)));
        confined
            .arg("-p")
            .arg(profile)
            .arg(inner.get_program())
            .args(inner.get_args());
        confined
            .current_dir(&workspace.root)
            .env_clear()
            .envs(environment);
        confined
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        spawn_unconfined(confined)
    }
}
