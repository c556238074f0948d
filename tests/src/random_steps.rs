// What a person or an agent does in a checkout. The launcher's own tests include this file too.

/// Prints all that must be the same in two checkouts.
pub const WHOLE_STATE: &str = r#"find . -name .git -prune -o -print | sort | while IFS= read -r path; do
        if [ -L "$path" ]; then echo "$path -> $(readlink "$path")"
        elif [ -f "$path" ]; then echo "$path $([ -x "$path" ] && echo x) $(cksum <"$path")"
        else echo "$path/"; fi
    done
    git for-each-ref; git ls-files --stage; git stash list; git status | grep -Ev '^(  .use|HEAD detached|Not currently)'; git rev-parse HEAD"#;

/// A line of shell, which may fail.
pub fn random_step(random: &mut fastrand::Rng) -> String {
    const STEPS: [&str; 34] = [
        "mkdir -p $(dirname PATH); echo NUMBER >PATH",
        "mkdir -p $(dirname PATH); echo NUMBER >PATH",
        "echo NUMBER >>PATH",
        "echo NUMBER >>file",
        "rm -r PATH",
        "mv PATH OTHER",
        "mkdir -p PATH",
        "[ -f PATH ] && chmod +x PATH",
        "[ ! -e PATH ] && ln -s nothing PATH",
        "git add -A",
        "git add -N .",
        "git add PATH",
        "git rm -qr --cached PATH",
        "git commit -qm NUMBER",
        "git add -A; git commit -qm NUMBER",
        "echo NUMBER >file; git add -A; git commit -qm NUMBER",
        "git commit -q --amend -m NUMBER",
        "git switch -qc BRANCH",
        "git switch -q BRANCH",
        "git switch -qf BRANCH",
        "git switch -q --detach HEAD~",
        "git branch -qD BRANCH",
        "git tag -fam NUMBER tag-BRANCH",
        "git merge -q BRANCH",
        "git rebase -q BRANCH",
        "git cherry-pick BRANCH",
        "git add -A; git rebase --continue || git merge --continue || git cherry-pick --continue",
        "git rebase --abort || git merge --abort || git cherry-pick --abort",
        "git reset -q --hard HEAD~",
        "git reset -q",
        "git clean -qfdx",
        "git stash -qum NUMBER",
        "git stash pop -q",
        "git gc -q",
    ];
    const PATHS: [&str; 6] = ["a", "b.log", "d", "d/a", "d/e", "d/e/a"];
    let step = STEPS[random.usize(..STEPS.len())];
    let step = step.replace("PATH", PATHS[random.usize(..6)]).replace("OTHER", PATHS[random.usize(..6)]);
    step.replace("BRANCH", ["main", "one", "two"][random.usize(..3)]).replace("NUMBER", &random.u32(..).to_string())
}
