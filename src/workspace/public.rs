//! What may be read without any right: the system, git's settings, and the programs that the user has installed.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::Workspace;
use super::settings_files::{read_small, without_credentials};
use crate::secrets::is_secret_file;
use crate::sys::process::is_executable;

const SYSTEM: &str = "/bin /sbin /lib /lib32 /lib64 /usr/bin /usr/sbin /usr/lib /usr/lib32 /usr/lib64 /usr/libexec \
    /usr/include /usr/share /usr/local /usr/etc /usr/src /nix/store /gnu/store /snap /opt/homebrew /System/Library \
    /Library/Developer /Library/Frameworks /Library/Java /Applications/Xcode.app /run/systemd/resolve \
    /etc/resolv.conf /var/lib/dpkg /var/lib/rpm /var/cache/fontconfig";

/// Git's settings, toolchains and skills. Folders that also hold credentials are named by their harmless parts.
const IN_HOME: &str = ".gitconfig .gitignore .gitignore_global .gitattributes .config/git/config .config/git/ignore \
    .config/git/attributes .agents/skills .cargo/bin .cargo/registry .cargo/git .rustup .pyenv .nvm .rbenv .asdf \
    .tool-versions .sdkman/candidates .volta .bun/bin .deno/bin .local/bin .local/lib .local/share/mise \
    .local/share/fnm .local/share/uv/python .local/share/uv/tools .local/share/pipx .local/pipx \
    .local/share/pnpm/global .local/share/pnpm/.tools .m2/repository go/bin go/pkg .cache/ms-playwright \
    .cache/pypoetry/virtualenvs .cache/node/corepack";

/// Package managers' settings in the home folder, each with the variable that points its program at another file.
/// They name the user's mirrors, so commands need them, but they can hold logins too.
const PACKAGE_SETTINGS: &[(&str, Option<&str>)] = &[
    (".npmrc", Some("NPM_CONFIG_USERCONFIG")),
    (".config/pnpm/rc", None),
    (".yarnrc", None),
    (".yarnrc.yml", None),
    (".bunfig.toml", None),
    (".pip/pip.conf", Some("PIP_CONFIG_FILE")),
    (".config/pip/pip.conf", Some("PIP_CONFIG_FILE")),
    (".config/uv/uv.toml", Some("UV_CONFIG_FILE")),
    (".config/pypoetry/config.toml", None),
    (".condarc", Some("CONDARC")),
    (".cargo/config.toml", None),
    (".cargo/config", None),
    (".config/go/env", Some("GOENV")),
    (".m2/settings.xml", None),
];

/// Variables that name a toolchain, libraries or certificates. Each can hold a list, as `PATH` does.
const TOOLCHAIN_VARIABLES: &str = "RUSTUP_HOME GOROOT JAVA_HOME VIRTUAL_ENV CONDA_PREFIX PYENV_ROOT NVM_DIR PNPM_HOME \
    VOLTA_HOME HOMEBREW_CELLAR DOTNET_ROOT ANDROID_HOME CUDA_HOME LD_LIBRARY_PATH LIBRARY_PATH CPATH PKG_CONFIG_PATH \
    PYTHONPATH NODE_PATH PERL5LIB PIP_FIND_LINKS PLAYWRIGHT_BROWSERS_PATH SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE \
    REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS GIT_CONFIG_GLOBAL";

/// The folders beside `bin` that belong to an installation. Its other neighbours can be logins or private projects.
const INSTALLATION: &str = "bin sbin lib lib64 libexec include share ssl Cellar opt Library conda-meta compiler_compat \
    pyvenv.cfg versions installs pkg jre conf jmods release";

pub(super) fn names_a_place(variable: &str) -> bool {
    ["PATH", "CARGO_HOME"].contains(&variable)
        || TOOLCHAIN_VARIABLES.split(' ').any(|name| name == variable)
}

/// A package manager's settings that hold a credential.
pub struct LoginSettings {
    pub path: PathBuf,
    pub variable: Option<&'static str>,
    pub without_credentials: String,
}

/// The package settings that exist: those that are harmless as they are, and those that are not.
pub fn package_settings(workspace: &Workspace) -> (Vec<PathBuf>, Vec<LoginSettings>) {
    let mut files = Vec::new();
    if let Some(home) = &workspace.home {
        for (name, variable) in PACKAGE_SETTINGS {
            files.push((home.join(name), *variable));
        }
    }
    if let Some(cargo) = workspace.variable("CARGO_HOME") {
        files.push((Path::new(cargo).join("config.toml"), None));
    }
    let mut harmless = Vec::new();
    let mut with_logins = Vec::new();
    for (path, variable) in files {
        let Some(text) = read_small(&path) else {
            continue;
        };
        let without_credentials = without_credentials(&text);
        if without_credentials == text {
            harmless.push(path);
        } else {
            with_logins.push(LoginSettings {
                path,
                variable,
                without_credentials,
            });
        }
    }
    (harmless, with_logins)
}

/// Each place that exists, with links resolved, less those inside another.
pub(super) fn places(workspace: &Workspace) -> Vec<PathBuf> {
    let mut named: Vec<PathBuf> = SYSTEM.split(' ').map(PathBuf::from).collect();
    if let Some(home) = &workspace.home {
        named.extend(IN_HOME.split(' ').map(|name| home.join(name)));
    }
    named.extend(workspace.skill_folders.get().into_iter().flatten().cloned());
    named.extend(package_settings(workspace).0);
    named.extend(workspace.files_of_global_git_settings());
    for variable in TOOLCHAIN_VARIABLES.split(' ') {
        named.extend(listed_in(workspace, variable));
    }
    for cargo in listed_in(workspace, "CARGO_HOME") {
        named.extend(["bin", "registry", "git"].map(|part| cargo.join(part)));
    }
    named.extend(installed_on_path(workspace));

    let real = named.iter().filter_map(|place| place.canonicalize().ok());
    let mut places: Vec<PathBuf> = Vec::new();
    for place in real.collect::<BTreeSet<_>>() {
        let is_covered = places.last().is_some_and(|last| place.starts_with(last));
        if !is_covered && !is_too_wide(workspace, &place) {
            places.push(place);
        }
    }
    places
}

/// The paths in `variable`. Those in the workspace are left out, as a command could point them anywhere.
fn listed_in(workspace: &Workspace, variable: &str) -> Vec<PathBuf> {
    let paths = std::env::split_paths(workspace.variable(variable).unwrap_or_default());
    paths
        .filter(|path| path.is_absolute() && !passes_through(workspace, path))
        .collect()
}

fn passes_through(workspace: &Workspace, path: &Path) -> bool {
    let is_inside = |part: &Path| {
        part.canonicalize()
            .is_ok_and(|real| workspace.contains(&real))
    };
    path.ancestors().any(is_inside)
}

/// Whether opening `place` would open the home folder, the mixed bags in it, or the folder of temporary files.
fn is_too_wide(workspace: &Workspace, place: &Path) -> bool {
    let mixed = [".local", ".local/share", ".config", ".cache", "Library"];
    let home = workspace.home.as_deref().unwrap_or(Path::new("/"));
    workspace.holds_home(place)
        || workspace.scratch_parent().starts_with(place)
        || mixed.iter().any(|name| place == home.join(name))
}

fn installed_on_path(workspace: &Workspace) -> BTreeSet<PathBuf> {
    let mut places = BTreeSet::new();
    let mut folders = BTreeSet::new();
    for folder in listed_in(workspace, "PATH") {
        let Ok(folder) = folder.canonicalize() else {
            continue;
        };
        let is_the_systems = ["/bin", "/sbin", "/usr/bin", "/usr/sbin"].map(Path::new);
        if is_the_systems.contains(&folder.as_path()) || !folders.insert(folder.clone()) {
            continue;
        }
        for program in programs_linked_from(&folder) {
            folders.extend(
                program
                    .parent()
                    .filter(|bin| is_bin(bin))
                    .map(Path::to_owned),
            );
            places.extend(node_modules_above(&program));
            places.insert(program);
        }
        places.extend(node_modules_above(&folder));
    }
    for folder in folders {
        places.extend(installation_around(workspace, &folder));
        // A project's own folder is sometimes on the PATH. Then only its programs are opened.
        let entries: Vec<PathBuf> = entries_of(&folder).map(|entry| entry.path()).collect();
        if entries.iter().any(|entry| is_secret_file(entry)) {
            let programs = entries.into_iter().filter(|entry| is_executable(entry));
            places.extend(programs.filter(|program| !is_secret_file(program)));
        } else {
            places.insert(folder);
        }
    }
    places
}

fn entries_of(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

fn is_bin(folder: &Path) -> bool {
    let names = ["bin", "sbin", "shims", "condabin"];
    names.iter().any(|name| folder.ends_with(name))
}

/// The programs elsewhere that links in `folder` lead to, as pipx and uv install them.
fn programs_linked_from(folder: &Path) -> Vec<PathBuf> {
    let mut programs = Vec::new();
    for entry in entries_of(folder) {
        if !entry.file_type().is_ok_and(|kind| kind.is_symlink()) {
            continue;
        }
        // Homebrew and conda have thousands of links that stay inside their own installation.
        let target = fs::read_link(entry.path()).unwrap_or_default();
        if target.iter().count() == 1 || target.starts_with("../Cellar") {
            continue;
        }
        if let Ok(program) = entry.path().canonicalize()
            && is_executable(&program)
            && !is_secret_file(&program)
        {
            programs.push(program);
        }
    }
    programs
}

/// A Node program needs the packages that were installed with it.
fn node_modules_above(path: &Path) -> Option<PathBuf> {
    let above = path.ancestors();
    let outermost = above
        .filter(|folder| folder.ends_with("node_modules"))
        .last();
    outermost.map(Path::to_owned)
}

fn installation_around(workspace: &Workspace, bin: &Path) -> Vec<PathBuf> {
    let Some(prefix) = bin.parent() else {
        return Vec::new();
    };
    if !is_bin(bin) || is_too_wide(workspace, prefix) {
        return Vec::new();
    }
    let is_package_manager = prefix.join("Cellar").is_dir() || prefix.join("conda-meta").is_dir();
    let is_go = prefix.join("pkg/tool").is_dir();
    let belongs = |name: &str| {
        INSTALLATION.split(' ').any(|part| part == name)
            || name.contains("-linux-") // a compiler's own headers and libraries
            || (is_package_manager && name == "etc")
            || is_go
    };
    entries_of(prefix)
        .filter(|entry| belongs(&entry.file_name().to_string_lossy()))
        .map(|entry| entry.path())
        .collect()
}
