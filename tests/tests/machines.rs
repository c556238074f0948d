//! Other people's machines, as far as they can be imitated: an engine in a VM, Docker from snap, Fedora's certificates,
//! Podman's image names, and a user who is in the image already.

use std::{fs, process::Command};
use yolo_tests::*;

/// Has `yolo` find a `docker` whose `info` gives `value` for `field`. All else goes to the real one.
fn with_docker_that_says(engine: &Engine, field: &str, value: &str, mut yolo: Command) -> Command {
    let script =
        ["#!/bin/bash\nfield='{{.", field, "}}' value=", value, "\nexec /usr/bin/docker \"${@/$field/$value}\"\n"];
    engine
        .command("sh")
        .args(["-c", "mkdir -p ~/bin; cat >~/bin/docker; chmod +x ~/bin/docker"])
        .run_with_input(&script.concat())
        .ok();
    yolo.env("PATH", format!("{}/bin:/usr/bin", engine.home.display())).env("YOLO_RUNTIME", "docker");
    yolo
}

/// As on Docker Desktop or Colima, the engine's kernel is not the host's.
fn on_an_engine_in_a_vm(engine: &Engine, yolo: Command) -> Command {
    with_docker_that_says(engine, "KernelVersion", "6.10.14-linuxkit", yolo)
}

#[test]
fn git_works_where_the_workspace_looks_like_roots() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    command("chown").args(["-R", "0:0"]).arg(&engine.project).run().ok();
    command("chmod").args(["-R", "a+rwX"]).arg(&engine.project).run().ok();
    let script = "touch new; git add new; git commit -qm two && git log --format=%s";
    assert_eq!(on_an_engine_in_a_vm(&engine, engine.exec(script)).run().ok(), "two\none");
    assert_eq!(engine.sh("ls"), "file\nnew");
}

#[test]
fn yolos_own_sandbox_starts_where_the_engine_lacks_the_temporary_directory() {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    let (temporary, doctor) = (bed.path().join("tmp"), engine.portable(&engine.claude(&["doctor"])));
    fs::create_dir(&temporary).unwrap();
    let mut apart = command("unshare");
    apart.args(["--mount", "sh", "-c", r#"mount -t tmpfs tmpfs "$TMPDIR" && exec "$@""#, "sh"]);
    apart.arg(doctor.get_program()).args(doctor.get_args()).current_dir(&engine.project).env("TMPDIR", temporary);
    apart.envs(doctor.get_envs().filter_map(|(name, value)| Some((name, value?))));
    assert_contains(&apart.run().ok(), "the workspace is writable");
}

#[test]
fn docker_from_snap_is_refused_with_what_to_use_instead() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    let storage = "/var/snap/docker/common/var-lib-docker";
    with_docker_that_says(&engine, "DockerRootDir", storage, engine.exec("echo ran")).run().refused("Docker from apt");
}

#[test]
#[ignore = "`just test-all` runs it"]
fn image_gets_the_same_certificates_from_fedoras_bundle() {
    let (_bed, engine) = Engine::with_bed(Kind::Podman);
    let on_debian = engine.image();
    sh("mkdir -p /etc/pki/ca-trust/extracted/pem
        mv /etc/ssl/certs/ca-certificates.crt /etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem");
    assert_eq!(engine.image(), on_debian);
    sh("rm -r /etc/pki");
    assert_ne!(engine.image(), on_debian);
}

#[test]
#[ignore = "`just test-all` runs it"]
fn podman_with_no_list_of_registries_knows_where_the_base_image_is() {
    let (bed, engine) = Engine::with_bed(Kind::Podman);
    sh("rm -rf /etc/containers/registries.conf.d; : >/etc/containers/registries.conf");
    // The bed has no registry.
    engine.exec("echo ran").env_remove("YOLO_BASE_IMAGE").run().refused("getting the base image");
    assert!(bed.resolver.saw("registry-1"));
}

/// Root's agent has uid 1000, which is `node` in the image.
#[test]
#[ignore = "`just test-all` runs it"]
fn ssh_reads_yolos_settings_as_a_user_that_the_image_has() {
    assert_ssh_reads_yolos_settings(Kind::Podman, 1000);
}

#[test]
fn ssh_reads_yolos_settings_as_a_user_that_podman_has_added() {
    assert_ssh_reads_yolos_settings(Kind::RootlessPodman, 4242);
}

fn assert_ssh_reads_yolos_settings(kind: Kind, uid: u32) {
    let (bed, engine) = Engine::with_bed(kind);
    engine.init_repository();
    engine.sh("git remote add origin ssh://git@allowed.example:8080/team/name.git");
    let socket = engine.home.join("agent");
    let _agent = Daemon::start(engine.command("ssh-agent").arg("-Da").arg(&socket), &bed.path().join("agent.log"));
    eventually("the agent listens", || socket.exists());
    let script = "id -u; ssh -G -T allowed.example | grep -E '^(port|stricthostkeychecking) '";
    let ran = engine.yolo(&["--ssh", "exec", "bash", "-c", script]).env("SSH_AUTH_SOCK", &socket).run();
    assert_eq!(ran.ok(), format!("{uid}\nport 8080\nstricthostkeychecking accept-new"));
}

#[test]
fn large_input_reaches_the_agent_on_apples_container() {
    let (bed, engine) = Engine::with_bed(Kind::Apple);
    let input = fs::File::open(bed.write("input", [0; 1_000_000])).unwrap();
    assert_eq!(engine.exec("wc -c").stdin(input).run().ok(), "1000000");
}

#[test]
fn agent_has_the_users_umask() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    let script = "for mask in 077 002; do (umask $mask; yolo exec -- sh -c \"touch f$mask; mkdir d$mask\"); done; stat -c %a f077 d077 f002 d002";
    assert_eq!(engine.sh(script), "600\n700\n664\n775");
}

#[test]
fn sandbox_is_of_the_engines_own_architecture() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    assert_eq!(engine.exec("uname -m").env("DOCKER_DEFAULT_PLATFORM", "linux/s390x").run().ok(), sh("uname -m"));
}

#[test]
fn build_in_a_vm_gets_the_name_by_which_it_reaches_a_proxy_on_localhost() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    let proxy_of_build = |mut yolo: Command| {
        engine
            .sh(r#"sed -i '2i [ "$1" != build ] || { echo "$HTTPS_PROXY $NO_PROXY" >~/proxy; exit 1; }' ~/bin/docker"#);
        yolo.envs([
            ("HTTPS_PROXY", "http://me:word@localhost:3128"),
            ("NO_PROXY", "localhost"),
            ("YOLO_BASE_IMAGE", "other"),
        ]);
        assert_eq!(yolo.run().status, 125);
        engine.sh("cat ~/proxy")
    };
    assert_eq!(
        proxy_of_build(on_an_engine_in_a_vm(&engine, engine.exec("true"))),
        "http://me:word@host.docker.internal:3128/ localhost"
    );
    let on_the_host = with_docker_that_says(&engine, "OperatingSystem", "Debian", engine.exec("true"));
    assert_eq!(proxy_of_build(on_the_host), "http://me:word@localhost:3128 localhost");
}
