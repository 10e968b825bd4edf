//! Azure's own account of a subscription's deployments and quota, as a preset.

use std::collections::BTreeMap;

use super::document::{Document, Node};
use super::{ConfigError, Imported};
use crate::provider::state_azure_defaults;
use crate::traffic::text::{counted, grouped};
use crate::traffic::{
    Count, Limit, LimitKind, Micros, Patterns, Pool, PoolScope, Provider, Selector, Span,
};

const LIST_DEPLOYMENTS: &str = "save `az cognitiveservices account deployment list -g GROUP -n RESOURCE -o json` and import that";
const CAPACITIES: &str = "this is Model Capacities output: the room that Azure has for new or \
    larger deployments, which is neither your traffic nor a limit in force";
const MOST_DEPLOYMENTS: usize = 5_000;

/// The TPM of a unit of capacity, where it is not 1,000. The first name that starts the model's wins.
const LARGER_UNITS: [(&str, u64); 4] =
    [("o1-mini", 10_000), ("o3-mini", 10_000), ("o3-pro", 10_000), ("o1", 6_000)];

struct Deployment {
    /// The resource that it belongs to; empty if the output does not say.
    account: String,
    sku: String,
    model: String,
    version: String,
    capacity: u64,
    limit: Limit,
}

/// One quota for a kind of deployment and a model.
struct Quota {
    name: String,
    limit: u64,
    /// Its label says tokens a minute, and not thousands of them.
    in_tokens: bool,
}

/// Quota names spell a model in their own way, such as `gpt4.1` for `gpt-4.1`.
fn quota_key(sku: &str, model: &str) -> (String, String) {
    (sku.to_lowercase(), model.to_lowercase().replace(['-', '_', ' '], ""))
}

#[derive(Default)]
struct Subscription {
    /// By lower-case name and account.
    deployments: BTreeMap<(String, String), Deployment>,
    quotas: BTreeMap<(String, String), Quota>,
    has_usages: bool,
    capacities: Option<String>,
    notes: Vec<String>,
}

/// The preset for saved lists of deployments and, if there are any, of usages.
pub fn import_azure(documents: &[Document]) -> Result<Imported, ConfigError> {
    let mut subscription = Subscription::default();
    for document in documents {
        subscription.read(&document.root())?;
    }
    if subscription.deployments.is_empty() {
        let files: Vec<&str> = documents.iter().map(|document| &*document.file).collect();
        let usages = "this holds quota but no deployment, and limits belong to deployments";
        let what =
            if subscription.has_usages { usages } else { "this holds no deployment with a limit" };
        let reason = subscription.capacities.or(subscription.notes.pop());
        let reason = reason.unwrap_or_else(|| format!("{}: {what}", files.join(", ")));
        return Err(ConfigError(format!("{reason}; {LIST_DEPLOYMENTS}")));
    }
    Ok(subscription.into_preset())
}

impl Subscription {
    fn read(&mut self, root: &Node) -> Result<(), ConfigError> {
        if !root.get("nextLink").is_absent() {
            self.notes.push(
                root.remark(
                    "this is one page of several; fetch its `nextLink` and import that too",
                ),
            );
        }
        if let Some(message) = root.get("error").get("message").word()? {
            return Err(root.error(format!("this is an error from Azure, not a list: {message}")));
        }
        let list = Some(root.get("value")).filter(|value| value.value.is_array());
        for item in list.as_ref().unwrap_or(root).items() {
            let properties = item.get("properties");
            if !properties.get("availableCapacity").is_absent() {
                self.capacities = Some(root.remark(CAPACITIES));
            } else if !properties.get("model").is_absent() {
                self.deployment(&item)?;
            } else if !item.get("name").get("value").is_absent() {
                self.usage(&item)?;
            } else {
                return Err(item.error(format!(
                    "this is not a recording, a Dev Proxy config, or an Azure deployment or usage. \
                     For Azure, with no --query, {LIST_DEPLOYMENTS}"
                )));
            }
            if self.deployments.len() > MOST_DEPLOYMENTS {
                return Err(root.error(format!("a preset takes at most {MOST_DEPLOYMENTS} deployments; import one resource at a time")));
            }
        }
        Ok(())
    }

    fn deployment(&mut self, item: &Node) -> Result<(), ConfigError> {
        let (name, properties) = (item.get("name").required()?, item.get("properties"));
        // A template names a deployment as `resource/deployment`.
        let name = name.rsplit('/').next().unwrap_or_default();
        let id = item.get("id").word()?.unwrap_or_default().to_lowercase();
        let account =
            id.split('/').skip_while(|part| *part != "accounts").nth(1).unwrap_or_default();
        let sku = item.get("sku").get("name").word()?.unwrap_or_else(|| "Standard".into());
        let model = properties.get("model").get("name").required()?;
        let sizes =
            [item.get("sku").get("capacity"), properties.get("scaleSettings").get("capacity")];
        let size = sizes.iter().find(|size| !size.is_absent()).unwrap_or(&sizes[0]);
        let capacity = size.whole(0, 100_000_000)?.unwrap_or(0);

        let (provider, deployment) = (Some(Provider::Azure), Patterns::new([name]));
        let selector = Selector { provider, deployment, ..Selector::default() };
        let mut limit = Limit { id: name.into(), selector, ..Limit::default() };
        let kind = sku.to_lowercase();
        let state = properties.get("provisioningState").word()?.unwrap_or_default().to_lowercase();
        let mut remark = |text: &str| self.notes.push(item.remark(format!("`{name}` {text}")));
        if kind.contains("batch") {
            remark("is left out: a batch deployment has a queue, and no rate");
            return Ok(());
        } else if matches!(&*state, "failed" | "canceled" | "deleting" | "disabled") {
            remark(&format!("is left out: its state is {state}"));
            return Ok(());
        } else if kind.contains("provisioned") {
            (limit.kind, limit.ptu) =
                (LimitKind::Provisioned, (capacity > 0).then_some(Count(capacity)));
        } else {
            read_rates(&properties.get("rateLimits"), &mut limit)?;
            if !limit.has_amount() && capacity > 0 {
                let unit =
                    LARGER_UNITS.iter().find(|(start, _)| model.to_lowercase().starts_with(start));
                limit.tpm = Some(Count(capacity * unit.map_or(1_000, |(_, tpm)| *tpm)));
                remark(
                    "lists no `rateLimits`, so its TPM and RPM are those usual for its capacity and model",
                );
            }
        }
        if !limit.has_amount() {
            remark("is left out: it states no capacity or rate");
            return Ok(());
        }
        state_azure_defaults(&mut limit, &model);
        let version = properties.get("model").get("version").word()?.unwrap_or_default();
        let (key, account) = ((name.to_lowercase(), account.to_owned()), account.to_owned());
        self.deployments.insert(key, Deployment { account, sku, model, version, capacity, limit });
        Ok(())
    }

    /// `currentValue` is what deployments have been given, not traffic, and is never read.
    fn usage(&mut self, item: &Node) -> Result<(), ConfigError> {
        self.has_usages = true;
        let name = item.get("name").get("value").required()?;
        let label = item.get("name").get("localizedValue").word()?.unwrap_or_default();
        let unit = item.get("unit").word()?.unwrap_or_default();
        let words = format!("{label} {unit}").to_lowercase().replace(' ', "");
        let [_, sku, model] = name.splitn(3, '.').collect::<Vec<_>>()[..] else { return Ok(()) };
        let other_unit =
            ["requests", "enqueued", "throughputunit", "bytes", "percent", "persecond"];
        if other_unit.iter().any(|unit| words.contains(unit)) {
            return Ok(());
        }
        // -1 stands for no limit.
        let stated =
            Some(item.get("limit")).filter(|limit| limit.value.as_f64().is_none_or(|n| n >= 0.0));
        if let Some(limit) = stated.map(|limit| limit.whole(0, Count::MAX.0)).transpose()?.flatten()
        {
            let in_tokens = words.contains("tokensperminute") && !words.contains("thousand");
            let key = quota_key(sku, model);
            if self.quotas.get(&key).is_some_and(|earlier| earlier.limit != limit) {
                self.notes.push(item.remark(format!(
                    "{name} is listed twice, and this one is used; import each region by itself"
                )));
            }
            self.quotas.insert(key, Quota { name, limit, in_tokens });
        }
        Ok(())
    }

    fn into_preset(mut self) -> Imported {
        let mut deployments: Vec<Deployment> =
            std::mem::take(&mut self.deployments).into_values().collect();
        for namesakes in
            deployments.chunk_by_mut(|a, b| a.limit.id.eq_ignore_ascii_case(&b.limit.id))
        {
            if namesakes.len() > 1 {
                for Deployment { account, limit, .. } in
                    namesakes.iter_mut().filter(|d| !d.account.is_empty())
                {
                    limit.id = format!("{account}/{}", limit.id);
                    limit.selector.host = Patterns::new([format!("{account}.*")]);
                }
            }
        }
        let mut groups = BTreeMap::<_, Vec<&mut Deployment>>::new();
        for deployment in deployments.iter_mut().filter(|deployment| deployment.limit.tpm.is_some())
        {
            let key = quota_key(&deployment.sku, &deployment.model);
            // With no quota to go by, only what is sure to share one is put together.
            let apart = (!self.quotas.contains_key(&key)).then(|| {
                let is_global = scope(&deployment.sku) == PoolScope::Global;
                (deployment.version.clone(), (!is_global).then(|| deployment.account.clone()))
            });
            groups.entry((key, apart)).or_default().push(deployment);
        }
        let mut preset = Imported::default();
        for ((key, _), members) in groups {
            let Some(mut pool) = self.pool(&key, &members) else { continue };
            if preset.settings.pools.iter().any(|other| other.id == pool.id) {
                pool.id = format!("{}-{}", pool.id, preset.settings.pools.len() + 1);
            }
            for member in members {
                member.limit.pool = Some(pool.id.clone());
            }
            preset.settings.pools.push(pool);
        }
        if !self.has_usages {
            let usages = "`az cognitiveservices usage list -l REGION -o json`";
            self.notes.push(format!(
                "For the size of each quota pool, also import the output of {usages}."
            ));
        }
        preset.description =
            format!("Azure's limits for {}", counted(deployments.len() as u64, "deployment"));
        preset.settings.limits =
            deployments.into_iter().map(|deployment| deployment.limit).collect();
        preset.notes = self
            .capacities
            .map(|note| note + "; it is left out")
            .into_iter()
            .chain(self.notes)
            .collect();
        preset
    }

    fn pool(&mut self, key: &(String, String), members: &[&mut Deployment]) -> Option<Pool> {
        let first = members.first()?;
        let allocated: u64 =
            members.iter().filter_map(|member| member.limit.tpm).map(|tpm| tpm.0).sum();
        let (id, tpm) = if let Some(quota) = self.quotas.get(key) {
            // Quota is counted in the units of a deployment's capacity, which are not always thousands.
            let unit = first.limit.tpm?.0.checked_div(first.capacity).filter(|unit| *unit > 1_000);
            let is_tpm = quota.in_tokens && quota.limit >= allocated;
            let tpm = if is_tpm {
                quota.limit
            } else {
                quota.limit.saturating_mul(unit.unwrap_or(1_000))
            };
            if tpm < allocated {
                let (name, tpm, allocated) = (&quota.name, grouped(tpm), grouped(allocated));
                self.notes.push(format!("{name} holds {tpm} TPM, but its deployments have {allocated}, so they get no pool. Are both lists of one region and day?"));
                return None;
            }
            (quota.name.clone(), tpm)
        } else {
            let id = format!("{}.{}", first.sku, first.model);
            if members.len() > 1 {
                self.notes.push(format!(
                    "The quota of pool {id} is not known, so it is the sum of its deployments."
                ));
            } else if self.has_usages {
                self.notes.push(format!(
                    "The usages hold no TPM quota for {id}, so `{}` has no pool.",
                    first.limit.id
                ));
            }
            (members.len() > 1).then_some((id, allocated))?
        };
        Some(Pool {
            id,
            tpm: Count(tpm).min(Count::MAX),
            scope: Some(scope(&first.sku)),
            delay: None,
        })
    }
}

fn scope(sku: &str) -> PoolScope {
    match sku.to_lowercase() {
        sku if sku.starts_with("global") => PoolScope::Global,
        sku if sku.starts_with("datazone") => PoolScope::DataZone,
        _ => PoolScope::Regional,
    }
}

/// Of several rules for one amount, the tightest is kept.
fn read_rates(rules: &Node, limit: &mut Limit) -> Result<(), ConfigError> {
    const DAY: u64 = 86_400;
    for rule in rules.items() {
        let key = rule.get("key").word()?.unwrap_or_default().to_lowercase();
        let counts_tokens = key.starts_with("token");
        if !counts_tokens && !key.starts_with("request") {
            continue;
        }
        let count = rule.get("count").whole(0, Count::MAX.0 / 60)?.filter(|count| *count > 0);
        let Some(count) = count else { continue };
        let period = rule.get("renewalPeriod");
        let seconds = period.whole(1, 31 * DAY)?.ok_or_else(|| {
            period.error("this key is missing, so the count is no rate; save the list again")
        })?;
        let (slot, amount) = match (counts_tokens, seconds) {
            (true, DAY) => (&mut limit.tpd, count),
            (false, DAY) => (&mut limit.rpd, count),
            (true, _) => (&mut limit.tpm, (count * 60).div_ceil(seconds)),
            (false, _) => (&mut limit.rpm, (count * 60).div_ceil(seconds)),
        };
        if slot.is_none_or(|earlier| amount < earlier.0) {
            *slot = Some(Count(amount));
            if !counts_tokens && seconds != DAY {
                limit.window = Some(Span(Micros::secs(seconds.min(60))));
            }
        }
    }
    Ok(())
}
