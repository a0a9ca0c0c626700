//! Which place a name such as `Portland, Maine, USA` or `浙江省杭州市` means.

use serde::Deserialize;

use crate::util::text::is_cjk;

/// Short forms that people write, and the names or codes that Open-Meteo has for them.
const SHORT_FORMS: &str = "usa=us,america=us,united states of america=us,uk=gb,britain=gb,great britain=gb,uae=ae,\
prc=cn,korea=kr,al=alabama,ak=alaska,az=arizona,ar=arkansas,ca=california,co=colorado,ct=connecticut,de=delaware,\
dc=district of columbia,dc=washington dc,fl=florida,ga=georgia,hi=hawaii,id=idaho,il=illinois,in=indiana,ia=iowa,ks=kansas,\
ky=kentucky,la=louisiana,me=maine,md=maryland,ma=massachusetts,mi=michigan,mn=minnesota,ms=mississippi,mo=missouri,\
mt=montana,ne=nebraska,nv=nevada,nh=new hampshire,nj=new jersey,nm=new mexico,ny=new york,nc=north carolina,\
nd=north dakota,oh=ohio,ok=oklahoma,or=oregon,pa=pennsylvania,ri=rhode island,sc=south carolina,sd=south dakota,\
tn=tennessee,tx=texas,ut=utah,vt=vermont,va=virginia,wa=washington,wv=west virginia,wi=wisconsin,wy=wyoming";

/// What may follow a region's name and leave it the same region.
const REGION_WORDS: [&str; 8] = [
    " province",
    " sheng",
    " shi",
    " state",
    " prefecture",
    "省",
    "市",
    "州",
];

/// One result of Open-Meteo's search, which leaves out the fields that it has nothing for.
#[derive(Clone, Deserialize)]
pub struct Place {
    pub latitude: f64,
    pub longitude: f64,
    name: String,
    /// The state or province.
    #[serde(default)]
    admin1: String,
    /// The county or prefecture.
    #[serde(default)]
    admin2: String,
    #[serde(default)]
    country: String,
    #[serde(default)]
    country_code: String,
    #[serde(default)]
    population: u64,
}

impl Place {
    pub fn full_name(&self) -> String {
        let mut names = vec![self.name.as_str(), &self.admin1, &self.country];
        names.retain(|name| !name.is_empty());
        names.dedup();
        names.join(", ")
    }

    fn is_in(&self, region: &str) -> bool {
        let own = [
            &self.admin1,
            &self.admin2,
            &self.country,
            &self.country_code,
        ]
        .map(|name| comparable(name));
        let region = comparable(region);
        let mut spellings = vec![region.as_str()];
        for (short, long) in SHORT_FORMS
            .split(',')
            .filter_map(|pair| pair.split_once('='))
        {
            if short == region {
                spellings.push(long);
            }
        }
        // 广西 is filed as 广西壮族自治区.
        let is_short_chinese = |name: &String| {
            region.chars().count() >= 2 && region.chars().all(is_cjk) && name.starts_with(&region)
        };
        own.iter()
            .any(|name| spellings.contains(&name.as_str()) || is_short_chinese(name))
    }
}

fn comparable(name: &str) -> String {
    let lower = name.to_lowercase().replace(['.', ','], "");
    let bare = REGION_WORDS
        .iter()
        .find_map(|word| lower.strip_suffix(word));
    match bare {
        // The 州 of 贵州 is part of its name.
        Some(bare) if bare.chars().count() >= 2 => bare.to_owned(),
        _ => lower,
    }
}

/// A place as it was asked for.
pub struct Wanted {
    /// The ways in which its name may be filed.
    pub spellings: Vec<String>,
    /// The states and countries that it is said to be in.
    pub regions: Vec<String>,
    /// Open-Meteo searches only the names of one language.
    pub language: &'static str,
}

impl Wanted {
    pub fn parse(city: &str) -> Self {
        let mut parts = city
            .split([',', '，'])
            .map(str::trim)
            .filter(|part| !part.is_empty());
        let mut name = parts.next().unwrap_or_default();
        let mut regions: Vec<String> = parts.map(str::to_owned).collect();
        if !name.chars().any(is_cjk) {
            return Self {
                spellings: vec![name.to_owned()],
                regions,
                language: "en",
            };
        }
        // A Chinese address runs from large to small, with no commas.
        for ending in ["省", "自治区", "市"] {
            if let Some((region, rest)) = name.split_once(ending)
                && region.chars().count() >= 2
                && rest.chars().count() >= 2
            {
                regions.insert(0, region.to_owned());
                name = rest;
            }
        }
        // Big cities are filed with or without 市.
        let short = name.trim_end_matches('市');
        Self {
            spellings: vec![short.to_owned(), format!("{short}市")],
            regions,
            language: "zh",
        }
    }

    /// The largest of `places` that is in all the regions, preferring those whose name fits exactly.
    pub fn choose<'a>(&self, places: &'a [Place]) -> Option<&'a Place> {
        let rank = |place: &&Place| {
            let name = place.name.to_lowercase();
            let is_exact = self
                .spellings
                .iter()
                .any(|spelling| spelling.to_lowercase() == name);
            (is_exact, place.population)
        };
        let fitting = places
            .iter()
            .filter(|place| self.regions.iter().all(|region| place.is_in(region)));
        // Of equals, `max_by_key` takes the last, and the service lists the best first.
        fitting.rev().max_by_key(rank)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_region_that_is_named_must_fit() {
        let rows = [
            ("Portland", "Oregon", "United States", "US", 650_000),
            ("Portland", "Maine", "United States", "US", 67_000),
            ("Portland", "Victoria", "Australia", "AU", 10_000),
            ("Portland", "West Virginia", "United States", "US", 10),
            ("朝阳市", "辽宁省", "中国", "CN", 400_000),
            ("朝阳", "广西壮族自治区", "中国", "CN", 900),
        ];
        let place = |(name, admin1, country, code, population)| json!({"name": name, "admin1": admin1, "country": country, "country_code": code, "population": population, "latitude": 0, "longitude": 0});
        let places: Vec<Place> = serde_json::from_value(json!(rows.map(place))).unwrap();
        for (city, region) in [
            ("Portland", Some("Oregon")),
            ("Portland, Maine, USA", Some("Maine")),
            ("portland, ME, U.S.", Some("Maine")),
            ("Portland, United States", Some("Oregon")),
            ("Portland, Australia", Some("Victoria")),
            ("Portland, Maine, Australia", None),
            ("Portland, Virginia", None),
            ("朝阳", Some("辽宁省")),
            ("辽宁省朝阳市", Some("辽宁省")),
            ("朝阳，广西，中国", Some("广西壮族自治区")),
            ("北京市朝阳", None),
        ] {
            let chosen = Wanted::parse(city).choose(&places);
            assert_eq!(chosen.map(|place| place.admin1.as_str()), region, "{city}");
        }
    }
}
