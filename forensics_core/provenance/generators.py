"""The one table of rules by which a file's metadata says that AI made or edited it."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from forensics_core.provenance.fields import Field

WHOLE = "it is AI-generated"
PART = "it was edited with AI, so a part of it is AI-generated"
EITHER = "AI made or edited it"

# The digital source types of IPTC and the C2PA. Plain `algorithmicMedia` is a drawing by formula, not AI.
WHOLE_SOURCE = r"(?i)(?:^|[/:])trained ?Algorithmic ?(?:Media|Data)/?$"
PART_SOURCE = r"(?i)(?:^|[/:])composite(?:d? ?With ?Trained ?Algorithmic ?Media| ?Synthetic)/?$"

# Nothing but a generator has one of these names.
_GENERATORS = (
    r"stable[ _-]?diffusion|sdxl|midjourney|niji ?journey|dall[-·• ]e|dalle[ -]?[23]|chat ?gpt|gpt[- ]?image"
    r"|gpt-?4o|novelai|adobe[ _]firefly|draw things|comfyui|automatic1111|invoke ?ai|fooocus|swarmui"
    r"|easy diffusion|diffusionbee|dreamstudio|nightcafe|craiyon|civitai|ideogram|recraft|leonardo[. ]?ai"
    r"|flux[. ][12]|flux[ .-](?:dev|pro|schnell|kontext)|google (?:gemini|imagen|veo)|nano[ -]banana"
    r"|gemini[ -](?:ai|[\d.]+[ -](?:flash|pro))|grok (?:imagine|ai)|openai sora|runway ?(?:ml|gen-?\d)"
    r"|kling ?ai|pika labs|luma dream machine|hailuo|doubao|jimeng|dreamina|seedream|seedance|qwen[ -]image"
    r"|hunyuan ?(?:image|video)|(?:bing|microsoft) image creator|image playground|heygen|txt2img|img2img"
    r"|(?:canva|playground|krea|luma|deep|starry) ?ai|getimg\.ai|tensor\.art|seaart|artbreeder|wombo|pixverse"
    r"|sd\.next|mochi diffusion|stylegan|hidream|titan image generator|nova canvas|wan ?2\.\d"
)
_MAKERS = r"openai|black forest labs|stability[ .]?ai|google ai|xai"
# Cameras, their firmware and people have these names too. Meta's glasses give their maker as "Meta AI".
_AMBIGUOUS = (
    r"(?:gemini|imagen|firefly|flux|sora|veo|grok|runway|kling|pika|copilot|meta ai|dalle|diffusers|kandinsky"
    r"|kolors|openart|synthesia|magic media|microsoft designer)(?: v?\d[\d.]*(?: (?:pro|ultra|fast|turbo))?)?"
)
_AI = r"(?:(?:google|meta|galaxy|generative) )?(?:(?-i:AI)|artificial intelligence)"  # Ai is a name
_AI_EDITORS = r"magic (?:editor|eraser)|generative (?:fill|expand|remove|edit)|faceapp|deepfacelab|facefusion"
_AI_EDITED = (
    rf"(?:edited|modified) (?:with|by|using) (?:{_AI}|{_AI_EDITORS}|{_GENERATORS})"
    r"|ai[ -](?:edited|modified)|apple photos clean ?up"
)
_MADE_WITH = r"(?:made|created|generated|imagined) (?:with|by|using)"
_AI_MADE = (
    rf"ai[ _-]?generated|{_MADE_WITH} {_AI}|(?:\w{{0,4}}由)?ai ?生成|ki[ -]generiert"
    r"|(?:générée? par|generad[oa] (?:por|con)) (?:l['’])?ia"
)
_NOT_DENIED = r"(?<!\bno )(?<!\bnot )(?<!without )(?<![a-z-])"
_PICTURE = r"(?:image|picture|photo|illustration|video|content)"


def _sentence_of(words: str) -> str:
    """Returns a pattern for a sentence that says only `words`. A longer one may be about something else."""
    subject = rf"(?:this is an? |(?:this |the )?{_PICTURE}(?::| was| is)? )?"
    end = r"\)?(?:[.;!]| [∙·|] |$)"
    return rf"(?im)(?:^|[.!] |; ?|\(){subject}(?:{words})(?: {_PICTURE}| v?\d[\d.]*)?{end}"


def _json_with(*keys: str) -> str:
    """Returns a pattern for JSON that has all these keys, even as a string within other JSON."""
    return r"(?is)\A" + "".join(rf"""(?=.*?["'](?:{key})\\*["']\s*:)""" for key in keys)


def _china_label(values: str) -> str:
    """Returns a pattern for the label of GB 45438: 1 is generated, 2 possibly so, and 3 suspected."""
    return rf'(?i)"Label\\*"\s*:\s*\\*"?[{values}]\b'


def _has_china_label(fields: Sequence[Field]) -> bool:
    keys = r'(?i)(?:AIGC|ContentProducer|ProduceID)\\*"?\s*:'
    return any(re.search(keys, f"{each.name}: {each.text}") for each in fields)


def _has_prompt(fields: Sequence[Field]) -> bool:
    return any(each.key == "prompt" for each in fields)


def _has_id_for_author(fields: Sequence[Field]) -> bool:
    return any(each.kind == "credit" and re.fullmatch(r"[\da-fA-F-]{36}", each.text) for each in fields)


def _names_no_camera(fields: Sequence[Field]) -> bool:
    return all(each.kind != "camera" for each in fields)


class _Rule(NamedTuple):
    fields: str  # a pattern for the kind or the key of the fields that are looked at
    text: str  # a pattern that is searched for in them
    finding: str  # follows "Its metadata"; {} stands for what was found
    provided: Callable[[Sequence[Field]], bool] = bool  # a condition on all of the file's fields


_ANY = ".*"
_NAMING = "software|camera|credit"
_SETTINGS = "holds the settings of {}, which generates pictures with AI"
_SAYS_WHOLE, _SAYS_PART = f"says that {WHOLE}", f"says that {PART}"
_EDITED_WITH = "says that it was edited with AI: {}"
_NAMES = "names an AI generator: {}"
_A_GENERATOR = "holds the settings of an AI generator"
_CHINA = "has China's label for AI content (GB 45438), which says that"
# The first rule that matches gives the finding, so those that say most come first.
_RULES = (
    _Rule("digitalsource(file)?type", PART_SOURCE, _SAYS_PART),
    _Rule("digitalsource(file)?type", WHOLE_SOURCE, _SAYS_WHOLE),
    _Rule(_ANY, _china_label("1"), f"{_CHINA} {WHOLE}", _has_china_label),
    _Rule(_ANY, _china_label("23"), f"{_CHINA} it may be AI-generated", _has_china_label),
    _Rule("label", r"^1$", f"{_CHINA} {WHOLE}", _has_china_label),
    _Rule(_ANY, _json_with("AIGC", "ServiceProvider"), f"{_CHINA} {WHOLE}"),
    _Rule("software|credit", rf"(?i){_NOT_DENIED}(?:{_AI_EDITED}|{_AI_EDITORS})\b", _EDITED_WITH),
    _Rule("caption|other", _sentence_of(_AI_EDITED), _SAYS_PART),
    _Rule("(is)?aigenerated|generatedbyai", r"(?i)^(?:true|yes|1)$", _SAYS_WHOLE),
    _Rule("genaitype", r"^[1-9]", _SAYS_PART),  # Samsung's gallery
    _Rule("fillmethod", r"(?i)^firefly$", _SAYS_PART),  # Lightroom's generative removal
    _Rule(_NAMING, rf"(?i)(?<![a-z])(?<!\bfor )(?<!about )(?:{_GENERATORS})(?![a-z])", _NAMES),
    _Rule("software|camera", rf"(?i)\b(?:{_MAKERS})\b", "names a maker of AI generators: {}"),
    _Rule("credit", rf"(?i)^(?:{_MAKERS}|meta ai)$", "names a maker of AI generators: {}"),
    _Rule("credit|make", r"(?i)^grok$", _NAMES),
    _Rule("copyright", rf"(?i)^(?:{_GENERATORS})$", _NAMES),  # a longer notice may forbid their use
    _Rule("software", rf"(?i)^{_AMBIGUOUS}$", _NAMES, _names_no_camera),
    _Rule("caption", _sentence_of(f"(?:made|generated) with {_AMBIGUOUS}"), _SAYS_WHOLE, _names_no_camera),
    _Rule(_NAMING, rf"(?i){_NOT_DENIED}(?:{_AI_MADE})(?![a-z])", _SAYS_WHOLE),
    # Stock agencies ask for one of these at the end of a title.
    _Rule("caption", r"(?i)(?:\. |, created with )generative ai(?: technology)?\.?$", _SAYS_WHOLE),
    _Rule("caption|keyword|copyright|other", _sentence_of(_AI_MADE), _SAYS_WHOLE),
    _Rule("caption|other", _sentence_of(f"{_MADE_WITH} (?:{_GENERATORS}|{_MAKERS})"), _SAYS_WHOLE),
    _Rule(
        "aisystem(version)?used|aiprompt(information|writername)",
        r"(?i)\A(?!(?:none|no|n/?a|false|-)\Z)",
        f"says, in IPTC's fields for AI, that {EITHER}",
    ),
    _Rule("caption", r"^Signature: [\w+/=]{64,}$", f"has Grok's signature, so {EITHER}", _has_id_for_author),
    _Rule(_ANY, r"\bJob ID: [\da-f]{8}-[\da-f]{4}-", _SETTINGS.format("Midjourney")),
    _Rule("caption", r" --(?:ar \d+:\d|v \d\.\d|niji \d|stylize \d)", _SETTINGS.format("Midjourney")),
    _Rule(_ANY, _json_with("class_type"), _SETTINGS.format("ComfyUI")),
    _Rule(_ANY, _json_with("nodes", "last_node_id|widgets_values"), _SETTINGS.format("ComfyUI")),
    _Rule(_ANY, _json_with("sui_image_params"), _SETTINGS.format("SwarmUI")),
    _Rule(_ANY, _json_with("use_stable_diffusion_model"), _SETTINGS.format("Easy Diffusion")),
    _Rule("usestablediffusionmodel", ".", _SETTINGS.format("Easy Diffusion")),
    _Rule("fooocusscheme", ".", _SETTINGS.format("Fooocus")),
    _Rule("invokeai(metadata|graph|workflow)?|sdmetadata", ".", _SETTINGS.format("InvokeAI")),
    _Rule("dream", r" -s ?\d+ .{0,200}-S ?\d", _SETTINGS.format("InvokeAI")),
    _Rule(
        _ANY, r"\bSteps: \d+[,;].{0,300}? (?:Sampler: |(?:CFG scale|Guidance Scale|Seed): \d)", _A_GENERATOR
    ),
    _Rule("seed", r"^\d+$", _A_GENERATOR, _has_prompt),
    _Rule(_ANY, r"(?m)^Negative [Pp]rompt: ", _A_GENERATOR),
    _Rule(_ANY, _json_with("seed", r"prompt|sampler\w*|cfg\w*|guidance\w*"), _A_GENERATOR),
    _Rule(_ANY, _json_with("negative_?prompt|num_inference_steps"), _A_GENERATOR),
    _Rule("stealthpnginfo|negativeprompt|numinferencesteps|cfgscale|guidancescale", ".", _A_GENERATOR),
)


def declared_ai(fields: Sequence[Field]) -> str | None:
    """Returns a sentence on how the fields say that AI made or edited the file, or `None` if they do not.

    The sentence quotes only a known name, since the rest of a field may be private.
    """
    for rule in _RULES:
        wanted = re.compile(rule.fields).fullmatch
        texts = (each.text for each in fields if wanted(each.kind) or wanted(each.key))
        found = next(filter(None, map(re.compile(rule.text).search, texts)), None)
        if found and rule.provided(fields):
            plainly = (
                "" if "AI-generated" in rule.finding else " So it may be AI-generated, wholly or in part."
            )
            return f"Its metadata {rule.finding.format(found[0])}.{plainly}"
    return None
