//! A batch script for Slurm, and an MPIJob for Kubeflow's MPI operator.

use std::path::Path;

use super::shell_word;
use crate::base::human::counted;

/// Kubernetes adds suffixes to a job's name, and a host name has at most 63 characters.
const MAX_JOB_NAME: usize = 40;
const WORKLOAD_DIRECTORY: &str = "/etc/wlrun";

pub struct Job<'a> {
    pub workload: &'a str,
    /// The processes that run ranks, and the processes that are the workers of services.
    pub trainers: u64,
    pub serving: u64,
    /// A directory's absolute path, or a URL.
    pub data: &'a str,
    pub is_store: bool,
}

/// How an MPIJob gets its workload.
pub enum Source<'a> {
    /// The workload is bundled, and these words choose it.
    Words(&'a [String]),
    Text(&'a str),
}

impl Job<'_> {
    fn processes(&self) -> u64 {
        self.trainers + self.serving
    }

    /// A name that both Slurm and Kubernetes accept.
    fn name(&self) -> String {
        let allowed =
            |character: char| if character.is_ascii_alphanumeric() { character.to_ascii_lowercase() } else { '-' };
        let name: String = "wlrun-".chars().chain(self.workload.chars().map(allowed)).take(MAX_JOB_NAME).collect();
        name.trim_end_matches('-').into()
    }

    fn roles(&self) -> String {
        let mut roles = format!("The ranks run on {}.", counted(self.trainers, "node"));
        if self.serving > 0 {
            roles += &format!(" The service has {} after them.", counted(self.serving, "node"));
        }
        roles + " `--set cluster.hosts=N` exports the job for another number."
    }

    fn arguments(&self, words: &[String]) -> String {
        let words = words.iter().map(String::as_str).chain(["--data", self.data]);
        words.map(shell_word).collect::<Vec<_>>().join(" ")
    }

    /// `words` are the source and the flags that choose the workload. Only `exec` takes `rules`.
    pub fn to_slurm(&self, words: &[String], rules: Option<&Path>) -> String {
        let arguments = self.arguments(words);
        let rules = rules.map_or(String::new(), |rules| format!(" --rules {}", shell_word(&rules.to_string_lossy())));
        let srun = r#"srun --mpi="${SLURM_MPI_TYPE:-pmix}" --cpu-bind=none wlrun"#;
        format!(
            "#!/bin/sh
#SBATCH --job-name={name}
#SBATCH --nodes={nodes}
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive

# {roles}
# Every node needs wlrun on its PATH, and an MPI library: load your site's module here.
# PMIx suits Open MPI. For MPICH, submit with SLURM_MPI_TYPE=pmi2.
set -eu

{srun} gen {arguments}
{srun} exec {arguments}{rules}
",
            name = self.name(),
            nodes = self.processes(),
            roles = self.roles(),
        )
    }

    pub fn to_kubernetes(&self, source: Source, image: &str) -> String {
        let file = [format!("{WORKLOAD_DIRECTORY}/workload.wl")];
        let arguments = self.arguments(if let Source::Words(words) = source { words } else { &file });
        let run = |command| format!("wlrun {command} {arguments} --hostfile /etc/mpi/hostfile");
        // Kubernetes would replace `$(NAME)` in an argument.
        let script = format!("{} && {}", run("gen"), run("exec")).replace('$', "$$");
        let name = self.name();
        let image = quoted(image);
        let mut needs = format!("# The claim `{name}` must be ReadWriteMany, and on the storage under test.");
        let mut credentials = String::new();
        let mut mounts = Vec::new();
        let mut volumes = Vec::new();
        let mut annotations = String::new();
        if self.is_store {
            needs = format!("# Put the store's variables, such as AWS_ACCESS_KEY_ID, in the secret `{name}`.");
            credentials = format!("\n              envFrom: [{{secretRef: {{name: {name}, optional: true}}}}]");
        } else {
            mounts.push(format!("{{name: data, mountPath: {}}}", quoted(self.data)));
            volumes.push(format!("{{name: data, persistentVolumeClaim: {{claimName: {name}}}}}"));
        }
        if let Source::Text(text) = source {
            let lines: String =
                text.lines().map(|line| format!("\n              {line}").trim_end_matches(' ').to_owned()).collect();
            annotations = format!("\n          annotations:\n            wlrun/workload: |{lines}");
            mounts.push(format!("{{name: workload, mountPath: {WORKLOAD_DIRECTORY}}}"));
            let item = r#"{path: workload.wl, fieldRef: {fieldPath: "metadata.annotations['wlrun/workload']"}}"#;
            volumes.push(format!("{{name: workload, downwardAPI: {{items: [{item}]}}}}"));
        }
        format!(
            "# {roles}
# The image needs wlrun, Open MPI, and an SSH client and server. `--image` names it.
{needs}
# The report is in the launcher's log: kubectl logs -f job/{name}-launcher
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: {name}
spec:
  slotsPerWorker: 1
  mpiImplementation: OpenMPI
  launcherCreationPolicy: WaitForWorkersReady
  runPolicy:
    cleanPodPolicy: Running
    # A missed floor ends the launcher with status 1, and is no reason to run again.
    backoffLimit: 0
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      restartPolicy: Never
      template:
        spec:
          containers:
            - name: launcher
              image: {image}
              workingDir: /tmp
              command: [sh, -c]
              args: [{script}]{credentials}
    Worker:
      replicas: {workers}
      template:
        metadata:
          labels: {{wlrun/job: {name}}}{annotations}
        spec:
          # Two workers on one node would share its page cache and its link.
          affinity:
            podAntiAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                - topologyKey: kubernetes.io/hostname
                  labelSelector: {{matchLabels: {{wlrun/job: {name}}}}}
          containers:
            - name: worker
              image: {image}
              volumeMounts:{mounts}
          volumes:{volumes}
",
            roles = self.roles(),
            script = quoted(&script),
            workers = self.processes(),
            mounts = list(&mounts, 16),
            volumes = list(&volumes, 12),
        )
    }
}

/// A string in JSON is also a string in YAML.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn list(items: &[String], indent: usize) -> String {
    if items.is_empty() { " []".into() } else { items.iter().map(|item| format!("\n{:indent$}- {item}", "")).collect() }
}
