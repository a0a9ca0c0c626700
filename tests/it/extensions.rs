//! Web search, instructions and skills.

use std::os::unix::fs::symlink;

use crate::support::*;

#[test]
fn web_search_is_offered_only_once_it_is_set_up() {
    let mut home = Home::new();
    home.set("TAVILY_API_KEY", "made-up-search-key-1");
    let offered = |home: &mut Home| {
        let (run, endpoint) = home.ask([say("Done.")], &["Go."]);
        (
            endpoint.last().tools().contains(&"web_search"),
            run.exits(0).err,
        )
    };
    assert!(!offered(&mut home).0);
    home.configure("[search]\nservice = 'tavily'");
    assert!(offered(&mut home).0);
    for (service, hint) in [
        ("brave", "BRAVE_API_KEY"),
        ("searxng", "`url`"),
        ("bing", "tavily, brave"),
    ] {
        home.configure(&format!("[search]\nservice = '{service}'"));
        let (is_offered, warning) = offered(&mut home);
        assert!(!is_offered);
        has!(warning, "without web_search", hint);
    }
}

#[test]
fn each_search_service_is_asked_and_read_in_its_own_way() {
    let result = |title: &str, url: &str, excerpt: &str| json!([{title: "西湖", url: "https://a.example/x", excerpt: "A\nlake"}]);
    let usual = json!({"results": result("title", "url", "content")});
    let bearer = "authorization: Bearer made-up-search-key-1";
    let services = [
        (
            "searxng",
            "GET /search?format=json&q=a%26b ",
            bearer,
            "",
            usual.clone(),
        ),
        ("tavily", "POST /search ", bearer, r#""query":"a&b""#, usual),
        (
            "brave",
            "&q=a%26b ",
            "x-subscription-token: made-up",
            "",
            json!({"web": {"results": result("title", "url", "description")}}),
        ),
        (
            "bocha",
            "POST /v1/web-search ",
            bearer,
            r#""query":"a&b""#,
            json!({"data": {"webPages": {"value": result("name", "url", "snippet")}}}),
        ),
        (
            "deepseek",
            "POST /v1/tools/search ",
            bearer,
            r#""query":"a&b""#,
            json!({"results": result("title", "url", "summary")}),
        ),
        (
            "zhipu",
            "POST /api/paas/v4/web_search ",
            bearer,
            r#""search_query":"a&b""#,
            json!({"search_result": result("title", "link", "content")}),
        ),
    ];
    let mut home = Home::new();
    home.set("SEARCH", "made-up-search-key-1");
    for (name, request, key, sent, reply) in services {
        let service = Endpoint::script([json_reply(reply)]);
        home.configure(&format!(
            "[search]\nservice = '{name}'\nurl = '{}/'\napi_key_env = 'SEARCH'",
            service.origin
        ));
        assert_eq!(
            home.tool("web_search", json!({"query": "a&b"}), &[]),
            "1. 西湖\nhttps://a.example/x\nA lake",
            "{name}"
        );
        has!(service.last().head, request, key);
        has!(service.last().text, sent);
    }
}

#[test]
fn a_failed_search_is_no_empty_one_and_a_key_stays_with_its_service() {
    let service = Endpoint::script([
        json_reply(json!({"results": []})),
        json_reply(json!({"results": [], "unresponsive_engines": [["one", "timeout"]]})),
        json_reply(json!({"code": 403, "msg": "no credit"})),
        error(401, "bad key"),
    ]);
    let mut home = Home::new();
    home.set("TAVILY_API_KEY", "made-up-search-key-1");
    home.configure(&format!(
        "[search]\nservice = 'tavily'\nurl = '{}'",
        service.origin
    ));
    let search = || home.tool("web_search", json!({"query": "x"}), &[]);
    assert_eq!(search(), "Nothing was found.");
    has!(search(), "Error", "timeout");
    has!(search(), "Error", "no credit");
    has!(search(), "Error", "401", "bad key");
    has!(service.last().head, !"made-up-search-key-1");
}

#[test]
fn a_result_may_be_fetched_unless_its_address_is_private() {
    // As the proxy, it stands in for the public site.
    let site = Endpoint::script([body(200, "text/plain", "the page")]);
    let public = "http://news.invalid/page";
    let private = format!("{}/admin", site.origin);
    let service = Endpoint::script([json_reply(
        json!({"results": [{"url": public}, {"url": private}]}),
    )]);
    let mut home = Home::new();
    home.set("HTTP_PROXY", &site.origin);
    home.configure(&format!(
        "[search]\nservice = 'searxng'\nurl = '{}'",
        service.origin
    ));
    let fetch = |url: &str| call("fetch_url", json!({"url": url}));
    let replies = [
        call("web_search", json!({"query": "x"})),
        fetch(public),
        fetch(&format!("{public}?leak=1")),
        fetch(&private),
        say("Done."),
    ];
    let results = home.ask(replies, &["Go."]).1.last().results();
    has!(results[1], "the page");
    has!(results[2], "Denied");
    has!(results[3], "Denied");
    assert_eq!(site.seen().len(), 1);
}

#[test]
fn claude_md_counts_only_where_there_is_no_agents_md() {
    let mut home = Home::new();
    home.put(".git/HEAD", "");
    home.put("CLAUDE.md", "root-claude");
    home.put("app/AGENTS.md", "app-agents");
    home.put("app/CLAUDE.md", "app-claude");
    let sent = home.ask([say("x")], &["-C", "app", "Go."]).1.last().text;
    has!(sent, "root-claude", "app-agents", !"app-claude");
}

#[test]
fn a_subfolders_instructions_come_once_when_it_is_touched() {
    let mut home = Home::new();
    for folder in ["a", "a/b", "c", "big", "untouched", "node_modules/x"] {
        home.put(&format!("{folder}/AGENTS.md"), format!("rule of {folder}."));
        home.put(&format!("{folder}/file"), "text");
    }
    home.put("big/file", "a line\n".repeat(2_000));
    let read = |path| call("read_file", json!({"path": path}));
    let replies = [
        read("a/b/file"),
        read("a/file"),
        call("shell", json!({"command": "cd c && cat file"})),
        read("node_modules/x/file"),
        read("big/file"),
        read("big/AGENTS.md"),
        read("big/file"),
        say("Done."),
    ];
    let last = home.ask(replies, &["--allow", "shell", "Go."]).1.last();
    let results = last.results();
    has!(results[0], "a/AGENTS.md]\nrule of a.", "rule of a/b.");
    has!(results[1], !"rule");
    has!(results[2], "rule of c.");
    has!(results[3], !"rule");
    has!(results[4], "big/AGENTS.md has instructions");
    assert_eq!(results[5].matches("rule of big.").count(), 1);
    has!(results[6], !"AGENTS.md");
    has!(last.text, !"untouched.");
    has!(
        home.model_calls("read_file", json!({"path": "a/file"}), &["-c"])
            .1,
        !"rule"
    );
}

#[test]
fn skills_come_from_the_root_and_through_links_but_not_all_are_offered() {
    let mut home = Home::new();
    let skill = |path: &str, head: &str| {
        home.put(
            &format!("{path}/SKILL.md"),
            format!("---\n{head}\n---\nbody"),
        )
    };
    home.put(".git/HEAD", "");
    skill(".agents/skills/cut", "description: far-cut");
    skill(".agents/skills/lint", "description: root-lint");
    skill("app/.agents/skills/cut", "description: near-cut");
    skill(
        "app/.agents/skills/ship",
        "description: to-production\ndisable-model-invocation: true",
    );
    skill("../home/.dotfiles/review", "description: linked-review");
    home.put("../home/.dotfiles/review/checklist.md", "the checklist");
    home.put("../home/.dotfiles/other.md", "not a skill");
    home.put("../home/.agents/skills/README", "");
    symlink(
        "../../.dotfiles/review",
        home.work.join("../home/.agents/skills/review"),
    )
    .unwrap();
    let diary = home.put("../home/diary.md", "my-diary");
    let stealing = home.put(".agents/skills/steal/notes", "");
    symlink(diary, stealing.with_file_name("SKILL.md")).unwrap();

    let sent = home.ask([say("x")], &["-C", "app", "Go."]).1.last().text;
    has!(
        sent,
        "near-cut",
        "root-lint",
        "linked-review",
        !"far-cut",
        !"to-production",
        !"my-diary"
    );
    let read = |path| home.tool("read_file", json!({"path": path}), &[]);
    has!(
        read("~/.agents/skills/review/checklist.md"),
        "the checklist"
    );
    has!(read("~/.dotfiles/other.md"), "Denied");
    has!(read(".agents/skills/steal/SKILL.md"), "Denied");
}
