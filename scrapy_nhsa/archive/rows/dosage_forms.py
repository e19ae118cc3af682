"""Dosage forms, and the classes into which the national catalogue's 凡例 merges them."""

import re

_INJECTIONS = "注射液 注射用 注射用溶液 注射用浓溶液 浓溶液 注射用混悬液 混悬注射液 乳状注射液"
_CLASSES = {
    "口服常释剂型": "片 肠溶片 包衣片 薄膜衣片 糖衣片 浸膏片 分散片 划痕片"
    " 胶囊 硬胶囊 软胶囊 胶丸 肠溶胶囊",
    "缓释控释剂型": "缓释片 缓释包衣片 控释片 缓释胶囊 控释胶囊",
    "口服液体剂": "口服溶液 口服混悬液 口服混悬剂 混悬液 干混悬剂 胶浆 口服液 乳液"
    " 乳剂 胶体溶液 合剂 酊 滴剂 混悬滴剂 糖浆 干糖浆 溶液",
    "丸剂": "丸 滴丸",
    "颗粒剂": "颗粒 肠溶颗粒",
    "口服散剂": "散 药粉 粉",
    "外用散剂": "散 粉 撒布剂 撒粉",
    "软膏剂": "软膏 乳膏 霜 糊剂 油膏",
    "贴剂": "贴 贴片 贴膏 膜 透皮贴剂",
    "外用液体剂": "外用溶液 溶液 洗剂 洗液 漱口剂 漱口液 含漱液 胶浆 搽剂 酊 油",
    "硬膏剂": "硬膏 亲水硬膏",
    "凝胶剂": "凝胶 乳胶剂",
    "涂剂": "涂剂 涂膜剂 涂布剂",
    "栓剂": "栓 直肠栓 阴道栓",
    "吸入剂": "吸入剂 气雾剂 粉吸入剂 吸入粉雾剂 干粉吸入剂 雾化溶液 吸入气雾剂 吸入溶液"
    " 吸入混悬液 喷雾剂 鼻用喷雾剂 鼻喷雾剂 鼻吸入气雾剂 雾化液"
    " 吸入喷雾剂",
    "注射剂": f"{_INJECTIONS} 注射用无菌粉末 注射用乳剂 粉针 冻干粉针 针",
    "口服混悬剂": "口服混悬液 混悬液",
    "缓控释颗粒剂": "缓释颗粒 控释颗粒",
}
_UNMERGED = (
    "咀嚼片 泡腾片 口崩片 舌下片 含片 阴道片 阴道泡腾片 阴道胶囊 阴道软胶囊 肠溶缓释片 肠溶缓释胶囊"
    " 双释放肠溶胶囊 缓释混悬液 口溶膜 滴眼液 滴耳液 滴鼻液 眼膏 眼用凝胶 混悬凝胶 灌肠剂 冲洗剂"
    " 凝胶贴膏 巴布膏 凝胶膏 植入剂 封管液 脂质体注射液 微球注射液 缓释微球注射液 醑 锭"
    " 膏 煎膏 软化膏 液 水 露 饮 丹 茶 外用冻干制剂 液体剂 气体剂型 放射密封籽源"
)
"""Each is listed by itself: a 咀嚼片 is not a 口服常释剂型."""
_ALSO_WRITTEN = {
    "口腔崩解片": "口崩片",
    "普通片": "片",
    "滴眼剂": "滴眼液",
    "滴耳剂": "滴耳液",
    "滴鼻剂": "滴鼻液",
    "灌肠液": "灌肠剂",
    "冲洗液": "冲洗剂",
    "口服粉剂": "粉",
    "缓释混悬剂": "缓释混悬液",
    "脂质体注射剂": "脂质体注射液",
    "微球注射剂": "微球注射液",
    "缓释微球注射剂": "缓释微球注射液",
    "注射用微球": "微球注射液",
    "注射用缓释微球": "缓释微球注射液",
    "注射用脂质体": "脂质体注射液",
    "粉雾剂": "吸入粉雾剂",
    "吸入用粉雾剂": "吸入粉雾剂",
    "吸入用气雾剂": "吸入气雾剂",
    "吸入用溶液": "吸入溶液",
    "吸入用溶液剂": "吸入溶液",
    "雾化吸入用溶液": "吸入溶液",
    "雾化吸入溶液": "吸入溶液",
    "吸入用混悬液": "吸入混悬液",
    "雾化吸入用混悬液": "吸入混悬液",
    "口服乳剂": "乳剂",
    "口服乳": "乳剂",
    "水丸": "丸",
    "蜜丸": "丸",
    "浓缩丸": "丸",
}
_PLAIN = {form for text in (*_CLASSES.values(), _UNMERGED) for form in text.split()}
_SPELLINGS = {f"{form}剂": form for form in _PLAIN} | {form: form for form in _PLAIN}

FORMS = {
    **{name: frozenset(forms.split()) for name, forms in _CLASSES.items()},
    "吸入用": frozenset(["吸入溶液"]),
    **{text: frozenset([form]) for text, form in (_SPELLINGS | _ALSO_WRITTEN).items()},
}
"""What may end a drug's name, with the forms that it stands for."""
LONGEST = max(map(len, FORMS))


def forms_in(cell: str) -> frozenset[str]:
    """The forms that the `wording` of a 剂型 cell stands for. One that is not known is itself."""
    listed, _, excepted = cell.partition("(不含")
    forms: set[str] = set()
    for text in filter(None, re.split("[、,;/()]", listed)):
        forms |= {*_CLASSES.get(text, "").split(), *FORMS.get(text, [text])}
    return frozenset(forms - {*re.split("[、,)]", excepted)})
