use crate::{Files, by_path};
use yolo_tools::mirrors::{self, HOME_FILES, Mirrors};

pub const SAMPLES: Files = &[
    (".condarc", "channels:\n  - conda-forge\nchannel_alias: https://conda.example/t/SECRET/get # ours\n"),
    (".config/go/env", "GOPROXY=https://me:SECRET@go.example/,direct\nGOPRIVATE=*.corp.example\nGOFLAGS=-tags=SECRET\n"),
    (
        ".cargo/config.toml",
        "[source.crates-io]\nreplace-with = 'corp'\n[registries.corp]\nindex = 'sparse+https://cargo.example/index/'\ntoken = 'SECRET'",
    ),
    (
        ".m2/settings.xml",
        "<settings><servers><server><password>SECRET</password></server></servers><mirrors>
           <!-- <mirror><mirrorOf>*</mirrorOf><url>https://old.example</url></mirror> -->
           <mirror><mirrorOf>external:http:*</mirrorOf><url>http://0.0.0.0/</url><blocked>true</blocked></mirror>
           <mirror><id>corp</id><url> https://maven.example/all?a=1&amp;key=SECRET </url><mirrorOf>*, !own</mirrorOf></mirror>
         </mirrors></settings>",
    ),
    (
        ".bundle/config",
        "---\nBUNDLE_GEMS__EXAMPLE: \"me:SECRET\"\nBUNDLE_MIRROR__HTTPS://GEMS__EXAMPLE/: \"https://ruby.example\"\n\
         BUNDLE_MIRROR__HTTPS://GEMS__EXAMPLE/__FALLBACK_TIMEOUT/: \"3\"\n",
    ),
    (".gemrc", "---\n:sources:\n- https://me:SECRET@ruby.example/\ngem: --no-document\n"),
    (
        ".config/uv/uv.toml",
        "[[index]]\nurl = 'https://extra.example'\n[[index]]\nurl = 'https://SECRET@py.example/simple'\ndefault = true",
    ),
];

fn read(files: Files, variables: Files) -> Mirrors {
    assert!(files.iter().all(|(path, _)| HOME_FILES.contains(path)));
    let variable = |name: &str| variables.iter().find(|(known, _)| *known == name).map(|(_, value)| value.to_string());
    mirrors::read(&by_path(files), &variable)
}

fn variables(mirrors: &Mirrors) -> Vec<String> {
    mirrors.variables.iter().map(|(name, value)| format!("{name}={value}")).collect()
}

#[test]
fn no_settings_give_no_mirrors() {
    assert_eq!(
        read(&[(".condarc", ""), (".cargo/config.toml", "[build]\njobs = 2")], &[("GOPROXY", "")]),
        Mirrors::default()
    );
}

#[test]
fn each_tools_mirror_is_written_afresh() {
    let found = read(SAMPLES, &[]);
    assert_eq!(found.conda_channel.as_ref().unwrap().as_str(), "https://conda.example/get/conda-forge/");
    let expected = ["GOPROXY=https://go.example,direct", "GOPRIVATE=*.corp.example"];
    assert_eq!(variables(&found), expected);
    let files: Vec<_> = found.files.iter().map(|(path, text)| (path.to_str().unwrap(), text.as_str())).collect();
    let cargo = "[source.crates-io]\nreplace-with = \"mirror\"\n\n[source.mirror]\nregistry = \"sparse+https://cargo.example/index/\"\n";
    let mirror = "<mirror><id>mirror-1</id><mirrorOf>*,!own</mirrorOf><url>https://maven.example/all</url></mirror>";
    let expected = [
        (".cargo/config.toml", cargo),
        (".m2/settings.xml", &format!("<settings>\n  <mirrors>\n    {mirror}\n  </mirrors>\n</settings>\n")),
        (".bundle/config", "---\nBUNDLE_MIRROR__HTTPS://GEMS__EXAMPLE/: \"https://ruby.example/\"\n"),
        (".gemrc", "---\n:sources:\n- \"https://ruby.example/\"\n"),
        (".config/uv/uv.toml", "[[index]]\ndefault = true\nurl = \"https://py.example/simple\"\n"),
    ];
    assert_eq!(files, expected);
    let hosts: Vec<_> = found.urls.iter().map(|url| url.host_str().unwrap()).collect();
    assert_eq!(hosts, ["conda.example", "go.example", "cargo.example", "maven.example", "ruby.example", "py.example"]);
}

#[test]
fn no_credential_is_carried_over() {
    let found = read(SAMPLES, &[]);
    assert!(!format!("{found:?}").to_uppercase().contains("SECRET"), "{found:?}");
    assert_eq!(found.notes[1], "the sandbox uses your Go mirror at https://go.example/ without your credentials");
    for address in [
        "https://me:12/SECRET@py.example",
        "https://SECRET#1@py.example",
        "https://py.example/${SECRET}",
        "file:///SECRET",
    ] {
        let note = "the sandbox doesn't use your uv mirror, because that isn't a plain HTTP or HTTPS address";
        assert_eq!(read(&[], &[("UV_INDEX_URL", address)]), Mirrors { notes: vec![note.into()], ..Mirrors::default() });
    }
}

#[test]
fn variables_overrule_files() {
    let given = [
        ("CONDA_CHANNEL_ALIAS", "https://b.example"),
        ("GOPROXY", "b.example|https://c.example/go,off"),
        ("GOSUMDB", "sum.example+01ab+Ac/9= https://b.example/sumdb"),
        ("UV_DEFAULT_INDEX", "corp=https://b.example/simple"),
    ];
    let found = read(SAMPLES, &given);
    assert_eq!(found.conda_channel.as_ref().unwrap().as_str(), "https://b.example/conda-forge/");
    let expected = [
        "GOPROXY=https://b.example|https://c.example/go,off",
        "GOSUMDB=sum.example+01ab+Ac/9= https://b.example/sumdb",
        "GOPRIVATE=*.corp.example",
        "UV_DEFAULT_INDEX=https://b.example/simple",
    ];
    assert_eq!(variables(&found), expected);
}

#[test]
fn condas_settings_for_one_channel_overrule_its_alias() {
    for setting in [
        "custom_channels:\n  conda-forge: https://b.example/cloud/",
        "mirrored_channels:\n  conda-forge: [https://b.example/cloud/conda-forge, https://c.example]",
        "channels: [defaults, 'https://b.example/cloud/conda-forge/']",
    ] {
        let found = read(&[(".condarc", &format!("channel_alias: https://a.example\n{setting}"))], &[]);
        assert_eq!(found.conda_channel.unwrap().as_str(), "https://b.example/cloud/conda-forge/");
    }
}

#[test]
fn mirror_on_localhost_gets_a_note_and_no_access() {
    for host in ["localhost", "cache.localhost", "127.0.0.2", "[::1]", "0.0.0.0"] {
        let note = format!(
            "the sandbox doesn't use your Go mirror at http://{host}:3000/, because it can't reach your localhost"
        );
        let found = read(&[], &[("GOPROXY", &format!("http://{host}:3000,direct"))]);
        assert_eq!(found, Mirrors { notes: vec![note], ..Mirrors::default() });
    }
}

#[test]
fn broken_settings_are_named_but_not_quoted() {
    let found = read(&[(".condarc", &"- ".repeat(50_000)), (".cargo/config.toml", "\ntoken = SECRET")], &[]);
    let expected = [
        "can't look for mirrors in ~/.condarc: it is nested too deeply",
        "can't look for mirrors in ~/.cargo/config.toml: it isn't valid TOML at line 2",
    ];
    assert_eq!(found.notes, expected);
}
