//! Reads a Hugging Face `config.json` as a `model` block.

use std::fmt::Write;
use std::path::Path;

use serde_json::Value;

/// The fields that every such model has, each with its key.
const DIMENSIONS: [(&str, &str); 4] = [
    ("layers", "num_hidden_layers"),
    ("hidden", "hidden_size"),
    ("heads", "num_attention_heads"),
    ("vocab", "vocab_size"),
];
/// Each of these keys means that the model has tensors that a `model` block cannot describe.
const OTHER_ARCHITECTURES: [&str; 8] = [
    "kv_lora_rank",
    "first_k_dense_replace",
    "mlp_only_layers",
    "interleave_moe_layer_step",
    "linear_num_value_heads",
    "mamba_d_state",
    "vision_config",
    "quantization_config",
];
const ADVICE: &str = "describe the model with `parameters` or `size` instead";

pub fn is_config(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
}

/// Returns the source of a model named `config`, or the reason why the text gives none.
pub fn to_model(text: &str) -> Result<String, String> {
    let config: Value = serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|error| format!("it is not JSON: {error}"))?;
    let count = |key: &str| match &config[key] {
        Value::Null => Ok(None),
        value => value.as_u64().map(Some).ok_or_else(|| format!("its `{key}` is no whole number")),
    };
    let required = |key: &str| match count(key)? {
        None => Err(format!("it has no `{key}`; {ADVICE}")),
        Some(0) => Err(format!("its `{key}` is 0")),
        Some(number) => Ok(number),
    };
    let is_in_effect =
        |key: &&str| !(config[*key].is_null() || config[*key] == 0 || config[*key] == Value::Array(Vec::new()));
    if let Some(key) = OTHER_ARCHITECTURES.into_iter().find(is_in_effect) {
        return Err(format!("wlrun cannot work out the tensors of a model with `{key}`; {ADVICE}"));
    }
    // The models that normalise by the root mean square also have Llama's gated feed-forward layers.
    if config["rms_norm_eps"].is_null() {
        return Err(format!("it is no Hugging Face config of a model like Llama, Mistral, Qwen or Gemma; {ADVICE}"));
    }
    let mut fields = Vec::new();
    for (field, key) in DIMENSIONS {
        fields.push((field, required(key)?.to_string()));
    }
    fields.push(("kv_heads", count("num_key_value_heads")?.unwrap_or(required("num_attention_heads")?).to_string()));
    if let Some(size) = count("head_dim")? {
        fields.push(("head_size", size.to_string()));
    }
    let experts = count("num_local_experts")?.or(count("num_experts")?).or(count("n_routed_experts")?);
    let ffn = match experts.and(count("moe_intermediate_size")?) {
        Some(width) => width,
        None => required("intermediate_size")?,
    };
    fields.push(("ffn", ffn.to_string()));
    if let Some(routed) = experts.filter(|experts| *experts > 0) {
        let wide_shared = count("shared_expert_intermediate_size")?.unwrap_or(0).div_ceil(ffn.max(1));
        let shared = count("n_shared_experts")?.unwrap_or(wide_shared);
        fields.push(("experts", routed.saturating_add(shared).to_string()));
    }
    // Gemma's configs leave the key out, and its classes tie by default.
    let is_gemma = config["model_type"].as_str().is_some_and(|kind| kind.starts_with("gemma"));
    if config["tie_word_embeddings"].as_bool().unwrap_or(is_gemma) {
        fields.push(("tied_embeddings", "true".into()));
    }
    let weights = match config["dtype"].as_str().or(config["torch_dtype"].as_str()) {
        Some("bfloat16") => "bf16",
        Some("float16") => "fp16",
        Some("float32") | None => "fp32",
        Some(_) => return Err(format!("its `dtype` is none of `bfloat16`, `float16` and `float32`; {ADVICE}")),
    };
    fields.push(("weights", weights.into()));
    let mut source = String::from("model config {\n");
    fields.iter().for_each(|(field, value)| _ = writeln!(source, "  {field} = {value}"));
    Ok(source + "}\n")
}
