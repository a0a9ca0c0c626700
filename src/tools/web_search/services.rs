//! The search services, as data. Another one that speaks JSON needs only a row here.

/// How to ask one service, and where its reply has the results.
pub struct Service {
    pub name: &'static str,
    /// `None` for one that users host themselves.
    pub origin: Option<&'static str>,
    pub path: &'static str,
    /// Whether the fields go in a JSON body, and not in the URL's query.
    pub posts: bool,
    /// The variables that usually hold its key.
    pub key_variables: &'static [&'static str],
    /// The header that carries the key, and what comes before the key in it.
    pub key_header: (&'static str, &'static str),
    pub query_field: &'static str,
    /// In characters.
    pub longest_query: usize,
    /// The other fields of a request, as JSON.
    pub fields: &'static str,
    /// A JSON pointer to the list of results.
    pub results: &'static str,
    /// A result's fields for its title, URL, excerpt and date.
    pub result_fields: [&'static str; 4],
}

const BEARER: (&str, &str) = ("authorization", "Bearer ");

pub const SERVICES: &[Service] = &[
    Service {
        name: "searxng",
        origin: None,
        path: "/search",
        posts: false,
        key_variables: &[],
        key_header: BEARER,
        query_field: "q",
        longest_query: 400,
        fields: r#"{"format": "json"}"#,
        results: "/results",
        result_fields: ["title", "url", "content", "publishedDate"],
    },
    Service {
        name: "tavily",
        origin: Some("https://api.tavily.com"),
        path: "/search",
        posts: true,
        key_variables: &["TAVILY_API_KEY"],
        key_header: BEARER,
        query_field: "query",
        longest_query: 400,
        fields: r#"{"max_results": 8}"#,
        results: "/results",
        result_fields: ["title", "url", "content", "published_date"],
    },
    Service {
        name: "brave",
        origin: Some("https://api.search.brave.com"),
        path: "/res/v1/web/search",
        posts: false,
        key_variables: &["BRAVE_API_KEY", "BRAVE_SEARCH_API_KEY"],
        key_header: ("x-subscription-token", ""),
        query_field: "q",
        longest_query: 400,
        fields: r#"{"count": 8, "text_decorations": false}"#,
        results: "/web/results",
        result_fields: ["title", "url", "description", "page_age"],
    },
    Service {
        name: "bocha",
        origin: Some("https://api.bochaai.com"),
        path: "/v1/web-search",
        posts: true,
        key_variables: &["BOCHA_API_KEY"],
        key_header: BEARER,
        query_field: "query",
        longest_query: 400,
        fields: r#"{"count": 8}"#,
        results: "/data/webPages/value",
        result_fields: ["name", "url", "snippet", "datePublished"],
    },
    Service {
        name: "deepseek",
        origin: Some("https://api.deepseek.com"),
        path: "/v1/tools/search",
        posts: true,
        key_variables: &["DEEPSEEK_API_KEY"],
        key_header: BEARER,
        query_field: "query",
        longest_query: 128,
        fields: r#"{"count": 8}"#,
        results: "/results",
        result_fields: ["title", "url", "summary", "date"],
    },
    Service {
        name: "zhipu",
        origin: Some("https://open.bigmodel.cn"),
        path: "/api/paas/v4/web_search",
        posts: true,
        key_variables: &["ZHIPU_API_KEY", "ZAI_API_KEY"],
        key_header: BEARER,
        query_field: "search_query",
        longest_query: 70,
        fields: r#"{"search_engine": "search_std", "search_intent": false, "count": 8}"#,
        results: "/search_result",
        result_fields: ["title", "link", "content", "publish_date"],
    },
];
