//! How much memory the system lets this process use.

use std::fs::read_to_string;
use std::path::Path;

/// Stands for the machine's memory on a system that has no `/proc/meminfo`.
const USUAL_MEMORY: u64 = 8 << 30;

/// The least of the machine's memory, the cgroup's limit and `RLIMIT_DATA`.
pub(super) fn usable_memory() -> u64 {
    let cgroups = read_to_string("/proc/self/cgroup").unwrap_or_default();
    let limits = [
        cgroup_limit(&cgroups, Path::new("/sys/fs/cgroup")),
        data_limit(),
    ];
    limits
        .into_iter()
        .flatten()
        .fold(installed().unwrap_or(USUAL_MEMORY), u64::min)
}

fn installed() -> Option<u64> {
    let figures = read_to_string("/proc/meminfo").ok()?;
    let total = figures
        .lines()
        .find_map(|line| line.strip_prefix("MemTotal:"))?;
    total
        .split_whitespace()
        .next()?
        .parse::<u64>()
        .ok()?
        .checked_mul(1024)
}

/// The least limit of the process's group and the groups above it. A line of `cgroups` is
/// `0::/a/b` in version 2, and `4:memory:/a/b` in version 1.
fn cgroup_limit(cgroups: &str, mount: &Path) -> Option<u64> {
    let limit_of_line = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (root, file) = match controllers {
            "" => (mount.to_owned(), "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => {
                (mount.join("memory"), "memory.limit_in_bytes")
            }
            _ => return None,
        };
        let limit_of_group = |group: &Path| {
            read_to_string(root.join(group).join(file))
                .ok()?
                .trim()
                .parse()
                .ok()
        };
        Path::new(group.trim_start_matches('/'))
            .ancestors()
            .filter_map(limit_of_group)
            .min()
    };
    cgroups.lines().filter_map(limit_of_line).min()
}

fn data_limit() -> Option<u64> {
    #[cfg(unix)]
    return rlimit::Resource::DATA.get_soft().ok();
    #[cfg(not(unix))]
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_limit_of_a_group_and_its_parents_counts() {
        let mount = tempfile::tempdir().unwrap();
        let limits = [
            ("a/b/memory.max", "max\n"),
            ("a/memory.max", "700\n"),
            ("memory/memory.limit_in_bytes", "500\n"),
        ];
        for (file, limit) in limits {
            let file = mount.path().join(file);
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, limit).unwrap();
        }
        assert_eq!(cgroup_limit("0::/a/b\n", mount.path()), Some(700));
        assert_eq!(
            cgroup_limit("4:memory:/outside/the/container\n0::/\n", mount.path()),
            Some(500)
        );
        assert_eq!(cgroup_limit("1:cpu:/a\n0::/\n", mount.path()), None);
    }
}
