//! The host's half with a real server and a real clone, and with no root, engine or sandbox.

use super::{CloneEnd, Fetched};
use crate::workspace::{
    rig::{Rig, sh},
    uncommitted::Uncommitted,
};
use std::{fs, os::unix::net::UnixStream, path::PathBuf, thread};
use yolo_sync::{Hash, clone::Survey, link::Link, server::Server};

const PROJECT: &str = "git init -qb main; echo one >file; printf '%s\\n' build data '*.o' .env >.gitignore; git add .
                       git commit -qm one";

struct Sandbox {
    rig: Rig,
    home: PathBuf,
    clone: CloneEnd,
}

impl Sandbox {
    /// The user runs `script` in the project, and then creates a sandbox for the branch `b`.
    fn after(script: &str) -> Self {
        let rig = Rig::new(&format!("{PROJECT}; {script}"));
        let (home, (own, other)) = (rig.config.host.home.clone(), UnixStream::pair().unwrap());
        fs::create_dir(&home).unwrap();
        let link = |stream: UnixStream| Link::new(stream.try_clone().unwrap(), stream);
        let mut server = Server::new(link(other));
        thread::spawn(move || while server.serve_one().is_ok() {});
        let mut clone = CloneEnd::open(link(own), &home, &rig.config.project.state).unwrap();
        clone.fill(&rig.project(), "b", Some("https://git.example/team/name")).unwrap();
        Self { rig, home, clone }
    }

    #[track_caller]
    fn agent(&self, script: &str) -> String {
        sh(&self.home.join("work"), script)
    }

    fn survey(&mut self) -> Survey {
        let survey = self.clone.survey().unwrap();
        assert_eq!(survey.trouble, None);
        survey
    }

    /// The names of the uncommitted files, of the ignored ones, and of those outside any repository.
    fn files(&mut self) -> [String; 3] {
        let Survey { uncommitted, ignored, outside, .. } = self.survey();
        [uncommitted, ignored, outside].map(|paths| paths.first.join(" "))
    }

    fn try_fetch(&mut self) -> Fetched {
        self.clone.fetch(&self.rig.project(), "refs/heads/b", "b").unwrap()
    }

    fn fetch(&mut self) -> String {
        let fetched = self.try_fetch();
        assert_eq!((fetched.failures, self.survey().unpushed), (Vec::new(), 0));
        fetched.names.join(" ")
    }
}

#[test]
fn new_clone_has_the_tags_and_origins_branches_and_nothing_to_lose() {
    let mut sandbox = Sandbox::after(
        "git update-ref refs/remotes/origin/main HEAD; git config alias.own status; git switch -qc private
         git commit -q --allow-empty -m aside; git tag -am aside aside; git commit -q --allow-empty -m private; git switch -q main",
    );
    let look = "git log --all --format=%s | sort; git config alias.own || git status --short --branch";
    assert_eq!(sandbox.agent(look), "aside\none\n## b");
    assert_eq!((sandbox.survey().unpushed, sandbox.files()), (0, Default::default()));
    assert_eq!(sandbox.fetch(), "yolo/b");
}

#[test]
fn branch_follows_origins_from_the_start_or_from_its_first_push() {
    let known = Sandbox::after("git update-ref refs/remotes/origin/b HEAD");
    assert_eq!(known.agent("git status --short --branch"), "## b...origin/b");
    let push = "git init -q --bare ../far; git remote set-url origin ../far; git push -q; git status --short --branch";
    assert_eq!(Sandbox::after("true").agent(push), "## b...origin/b");
}

#[test]
fn no_flag_in_the_index_hides_an_edit_and_the_index_stays_as_it_is() {
    let mut sandbox = Sandbox::after("touch assumed skipped sparse same; git add .; git commit -qm two");
    sandbox.agent(
        "git update-index --assume-unchanged assumed same; git update-index --skip-worktree skipped sparse
         echo edit | tee assumed skipped; rm sparse",
    );
    let flags = sandbox.agent("git ls-files -v");
    assert_eq!(sandbox.files(), ["assumed skipped", "", ""]);
    assert_eq!(sandbox.clone.diff(false, Vec::new()).unwrap().matches("+edit").count(), 2);
    assert_eq!(sandbox.agent("git ls-files -v"), flags);
}

#[test]
fn files_count_all_over_the_home_unless_a_program_makes_them_again() {
    let mut sandbox = Sandbox::after("true");
    sandbox.agent(
        "mkdir -p build ../{.cache,go/pkg,node_modules,empty/too,env}; touch build/x a.o ../{.cache,go/pkg,node_modules}/x
         touch ../.bash_history ../env/pyvenv.cfg; git clone -q . ../clean; git worktree add -q --detach data/tree",
    );
    assert_eq!(sandbox.files(), ["", "", ""]);
    sandbox.agent(
        "mkdir ../build; touch ../notes.md ../build/plan ../clean/{new,.env} data/results data/tree/new
         git worktree add -q --detach ../.hidden; echo two >../.hidden/file",
    );
    assert_eq!(
        sandbox.files(),
        ["~/.hidden/file ~/clean/new data/tree/new", "~/clean/.env data", "~/build ~/notes.md"]
    );
}

#[test]
fn fetch_brings_each_commit_that_the_survey_counts() {
    let mut sandbox = Sandbox::after("true");
    sandbox.agent(
        "commit() { git -C $1 commit -q --allow-empty -m $2; }
         git switch -qc topic/side; commit . side; git switch -q --detach b; commit . tagged; git tag -am v1 v1.0; git switch -q b
         commit . own; for text in older newer; do echo $text >file; git stash -qm $text; done
         git worktree add -q --detach ../tree; commit ../tree detached
         git clone -q . ../second; commit ../second second; git init -qb main data/inner; commit data/inner inner",
    );
    assert_eq!(sandbox.survey().unpushed, 9);
    assert_eq!(
        sandbox.fetch(),
        "yolo/b yolo/b+topic-side yolo/b+stash-0 yolo/b+stash-1 yolo/b+tags-v1-0 yolo/b+detached yolo/b+second+b yolo/b+data-inner+main"
    );
    assert_eq!(
        sandbox.rig.user("git fsck --no-dangling; git for-each-ref --format='%(subject)' refs/remotes | paste -sd,"),
        "own,inner,detached,second,On b: newer,On b: older,tagged,side"
    );
}

#[test]
fn commit_is_not_safe_for_being_in_another_clone_in_the_sandbox() {
    let mut sandbox = Sandbox::after("true");
    sandbox.agent("git commit -q --allow-empty -m own; git clone -q . ../second; git remote add -f second ../second");
    assert_eq!((sandbox.survey().unpushed, &*sandbox.fetch()), (1, "yolo/b"));
}

#[test]
fn release_of_another_project_is_no_work_but_a_commit_on_top_of_it_is() {
    let mut sandbox =
        Sandbox::after("git switch -q --detach; git commit -q --allow-empty -m v1; git tag v1; git switch -q main");
    sandbox.agent("git clone -q . ../library; git -C ../library switch -q --detach v1");
    assert_eq!(sandbox.survey().unpushed, 0);
    sandbox.agent("cd ../library; git commit -q --allow-empty -m v2; git tag v2; git switch -q b");
    assert_eq!(sandbox.fetch(), "yolo/b yolo/b+library+tags-v2");
}

#[test]
fn file_directory_and_symlink_can_each_take_the_place_of_another() {
    let mut sandbox =
        Sandbox::after("mkdir a b kept; touch {a,b,kept}/x; ln -s kept link; git add .; git commit -qm two");
    sandbox.rig.user("rm -r a b file link; touch a; ln -s kept b; mkdir file link; echo new | tee file/x link/x");
    sandbox.clone.bring(&Uncommitted::find(&sandbox.rig.config).unwrap()).unwrap();
    let look = r"find * -printf '%p %y\n' | sort; grep -r new *";
    assert_eq!(sandbox.agent(look), sandbox.rig.user(look));
}

#[test]
fn stash_that_a_newer_one_has_displaced_keeps_a_name_on_the_host() {
    let mut sandbox = Sandbox::after("true");
    for text in ["older", "newer"] {
        sandbox.agent(&format!("echo {text} >file; git stash -q"));
        sandbox.fetch();
    }
    assert_eq!(sandbox.rig.user("git show yolo/b+stash-0:file yolo/b+stash-1:file"), "newer\nolder");
}

#[test]
fn commit_that_the_host_refuses_still_counts_and_holds_up_no_other() {
    let mut sandbox = Sandbox::after("true");
    sandbox.agent(
        r#"git commit -q --allow-empty -m own; tree=$(printf '100644 blob %s\t.git\n' $(git rev-parse :file) | git mktree)
           git branch flawed $(git commit-tree -m flawed $tree)"#,
    );
    let Fetched { names, failures } = sandbox.try_fetch();
    assert_eq!((names, sandbox.survey().unpushed), (vec!["yolo/b".to_owned()], 1));
    assert!(failures.concat().starts_with("can't fetch yolo/b+flawed"), "{failures:?}");
}

#[test]
fn checkout_that_git_cannot_read_is_reported_and_its_commits_still_come() {
    let mut sandbox = Sandbox::after("true");
    sandbox.agent("git commit -q --allow-empty -m own; echo broken >.git/index");
    assert!(sandbox.clone.survey().unwrap().trouble.unwrap().contains("index"));
    assert_eq!(sandbox.try_fetch().names, ["yolo/b"]);
}

#[test]
fn stashes_that_git_cannot_list_are_not_taken_for_none() {
    let mut sandbox = Sandbox::after("true");
    sandbox.agent("for text in older newer; do echo $text >file; git stash -q; done; git config log.date mistyped");
    assert!(sandbox.clone.survey().unwrap().trouble.unwrap().contains("mistyped"));
}

#[test]
fn marks_of_an_earlier_release_still_count() {
    let mut sandbox = Sandbox::after("true");
    sandbox.agent("git commit -q --allow-empty -m own; git update-ref refs/yolo/fetched HEAD; echo MODE=dev >.env");
    sandbox.agent(&format!("echo '{}  -' >.git/yolo-brought", Hash::of(b"MODE=dev\n")));
    assert_eq!((sandbox.survey().unpushed, sandbox.files()), (0, Default::default()));
    sandbox.agent("git commit -q --allow-empty -m more; echo MODE=own >.env");
    assert_eq!((sandbox.survey().unpushed, sandbox.files()), (1, ["", ".env", ""].map(String::from)));
    assert_eq!(sandbox.fetch(), "yolo/b");
}

#[test]
fn secret_is_masked_even_if_the_users_index_has_it() {
    let mut sandbox = Sandbox::after("mkdir gone; touch gone/file; git add .; git commit -qm two; rm -r gone");
    let token = format!("ghp_{}", "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6");
    sandbox.rig.user(&format!("mkdir -p new/app; echo TOKEN={token} | tee .env >new/app/.env; git add -f new"));
    sandbox.clone.bring(&Uncommitted::find(&sandbox.rig.config).unwrap()).unwrap();
    let texts = sandbox.agent("test ! -e gone; cat .env new/app/.env");
    assert!(texts.matches("TOKEN=").count() == 2 && !texts.contains(&token), "{texts}");
}
