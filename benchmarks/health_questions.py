"""Questions about the health corpus, each with the ids of the documents that answer it.

The questions and their answers are model-labelled. All were written before the ranking was tuned
on every second one; the others are held out.
"""

_FORMAL = """
青海 生育医疗保障待遇 调整|1
日间手术 医保支付政策|10
第11批集采 中选结果|27
第9批国家集采|37
青医保局发〔2023〕52号。|6
中药配方颗粒 纳入医保支付范围|6
社会保险法|97
药品管理法实施条例|131
医保基金监管条例|121
青海省2024年医保药品目录|3
定点药店服务协议 2025修订版|15
特殊药品 双通道 管理|4
门诊慢特病 用药目录 增补|8
DRG分组方案2.0|20
胰岛素接续采购|44
人工关节集采 接续|43
职工医保个账使用范围|51
集采 结余留用|33
家庭病床服务指南|143
儿童用药供应保障|145
基药目录管理办法|159
临床用血技术规范 2025|168
育儿补贴 申领 发放 管理规范|188
医疗器械监督管理条例|132
医保经办 社会保险关系转移 条例|126
上海 医保条例|63
限定性别 药品规则|267
新农合 跨省就医 转诊流程|288
医师 多点执业 注册|91
麻醉药品 处方资格|134
"""
_COLLOQUIAL = """
骗保被抓到罚几倍|121,97
做人流医保能报多少钱|1
上班路上出车祸算不算工伤|105
当天做完手术就回家能按住院报销吗|10
生孩子国家每年给多少补贴|238,188
医生在网上直播带货违规吗|176
黑救护车怎么查处|180
家里老人去世了死亡证明去哪里开|155
卖假药会被罚多少钱|89
打疫苗出了问题谁来赔|88
单位不给交社保怎么办|97,119
养老保险要交满多少年才能领钱|97
想捐器官需要什么手续|127
精神病人能不能强制住院|87
低保怎么申请|117,65,80
住院没人陪床医院管不管|251
生孩子能打无痛吗|249
换一家医院还要重新做检查吗|265
外国人能在中国开医院吗|264
成年人体检应该查哪些项目|179
卧床老人能不能让医生上门治疗|143
藏医院白天治疗晚上回家能报销吗|9
退伍后怎么安排工作|128
烈士家属能拿多少抚恤金|129
开诊所需要办什么证|123
在广州打120急救车多久要出车|74
子女不赡养老人怎么办|98,72
医保卡里的钱能给家人用吗|51,63
人工耳蜗降价了吗|30
大病花的钱能抵个税吗|82
"""


def _questions(text):
    lines = (line.split("|") for line in text.strip().split("\n"))
    return [(words, set(ids.split(","))) for words, ids in lines]


FORMAL, COLLOQUIAL = _questions(_FORMAL), _questions(_COLLOQUIAL)
TUNING = {"formal": FORMAL[::2], "colloquial": COLLOQUIAL[::2]}
HELD_OUT = {"formal": FORMAL[1::2], "colloquial": COLLOQUIAL[1::2]}
