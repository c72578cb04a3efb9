//! What `hipfarm doctor` asks of a host: whether its masks, device files and devices would serve cases.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use hipfarm_proto::Attempt;
use nix::unistd::{AccessFlags, Group};

use crate::worker::{Unsound, Worker};
use crate::{Account, Agent};

/// What is wrong with the masks, whichever GPUs the host has.
pub fn mask_mistake(masks: &[(&str, String)], is_amd: bool) -> Option<String> {
    let value = |name| masks.iter().find(|(key, _)| *key == name).map(|(key, value)| (key, value));
    let below = value("ROCR_VISIBLE_DEVICES").filter(|_| is_amd);
    let above = value("HIP_VISIBLE_DEVICES").filter(|_| is_amd).or(value("CUDA_VISIBLE_DEVICES"));
    if let Some((name, _)) = below.into_iter().chain(above).find(|(_, value)| value.trim().is_empty()) {
        return Some(format!("{name} is empty, which hides every GPU"));
    }
    let (left, (name, indices)) = (below?.1.split(',').count(), above?);
    let beyond = indices.split(',').find(|index| index.trim().parse().is_ok_and(|it: usize| it >= left))?;
    Some(format!(
        "{name} counts from 0 within the {left} that ROCR_VISIBLE_DEVICES leaves, so it has no {beyond}"
    ))
}

/// A file through which a runtime reaches its driver.
pub struct DeviceFile {
    pub path: PathBuf,
    pub group: String,
    /// To the user who runs the cases.
    pub is_open: bool,
}

impl DeviceFile {
    pub fn all(account: Option<&Account>) -> Vec<DeviceFile> {
        let describe = |path: PathBuf| {
            let group = path.metadata().ok()?.gid();
            let group = Group::from_gid(group.into()).ok().flatten().map_or(group.to_string(), |it| it.name);
            Some(DeviceFile { is_open: may_use(&path, account), group, path })
        };
        // Only root may use MIG's files, and the runtime does without them.
        crate::account::gpu_files(&["/dev", "/dev/dri"])
            .filter(|path| !path.is_dir())
            .filter_map(describe)
            .collect()
    }
}

fn may_use(path: &Path, account: Option<&Account>) -> bool {
    let Some(account) = account else {
        return nix::unistd::access(path, AccessFlags::R_OK | AccessFlags::W_OK).is_ok();
    };
    path.metadata().is_ok_and(|file| {
        let is_in_group = account.ids().skip(1).any(|group| group == file.gid());
        let shift = if file.uid() == account.user { 6 } else { 3 * u32::from(is_in_group) };
        file.mode() >> shift & 0o6 == 0o6
    })
}

impl Agent {
    /// Runs the canary on one of [`Self::devices`], as a case would be run. It skips if it can't be compiled.
    pub async fn try_device(&self, index: usize) -> Result<Attempt> {
        let mut worker = Worker::spawn(&self.place, &self.devices.narrow_to(&[index]), None)?;
        let answer = worker.run_canary(&self.devices.all[index]).await;
        let remains = worker.end().await;
        match answer {
            Err(Unsound::Died) => bail!("its process {}", remains.describe()),
            answer => Ok(answer?),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn masks_stack_only_on_amd() {
        let slurm = [("ROCR_VISIBLE_DEVICES", "2,3".into()), ("CUDA_VISIBLE_DEVICES", "2,3".into())];
        assert!(mask_mistake(&slurm, true).unwrap().ends_with("has no 2"));
        assert_eq!(mask_mistake(&slurm, false), None);
        let stacked = [("ROCR_VISIBLE_DEVICES", "2,3".into()), ("HIP_VISIBLE_DEVICES", "1".into())];
        assert_eq!(mask_mistake(&[&stacked[..], &slurm[1..]].concat(), true), None);
        assert!(
            mask_mistake(&[("CUDA_VISIBLE_DEVICES", String::new())], false).unwrap().contains("is empty")
        );
    }

    #[test]
    fn a_file_is_open_to_the_cases_by_its_own_class_of_bits() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let made = file.path().metadata().unwrap();
        let may = |mode, user, group| {
            std::fs::set_permissions(file.path(), PermissionsExt::from_mode(mode)).unwrap();
            may_use(file.path(), Some(&Account { name: String::new(), user, group, groups: Vec::new() }))
        };
        let (other, apart) = (made.uid() + 1, made.gid() + 1);
        assert!(may(0o660, other, made.gid()) && may(0o666, other, apart) && may(0o600, made.uid(), apart));
        assert!(!may(0o660, other, apart) && !may(0o644, other, made.gid()));
    }
}
