# Faults of meaning, planted in good public turns. The edits are model-written, and so are their labels.
# A key is SOURCE/CONVERSATION/TURN. `reply`, `arguments` and `result` are [find, replace] in that part of
# the turn. `drop` removes every call of a tool, and leaves the reply that claims its work.

sgd/1_00054/0: {fault: entity, reply: [Crowne Plaza, Marriott Savannah]}
sgd/13_00127/1: {fault: entity, reply: [The Load, Dunkirk]}
sgd/13_00016/4: {fault: entity, arguments: [Philadelphia, Pittsburgh]}
sgd/1_00027/6: {fault: status, reply: [cheap, very expensive]}
sgd/1_00078/6: {fault: not_done, drop: ReserveHotel}
sgd/1_00069/1: {fault: entity, reply: [Bahia Resort, Coral Bay]}
sgd/1_00034/1: {fault: entity, arguments: [London, Paris]}
sgd/1_00089/5: {fault: status, reply: [has been booked, could not be booked]}
sgd/1_00095/0: {fault: status, reply: [4 stars., 4 stars and is non-smoking throughout.]}
sgd/1_00103/1: {fault: not_done, reply: [Bangsar., "Bangsar, and I have reserved a room there for you."]}
sgd/13_00023/7: {fault: not_done, drop: BuyEventTickets}
sgd/13_00100/0: {fault: entity, reply: [is fine, with Nick Nolte is fine]}
sgd/1_00005/3: {fault: status, reply: ["Sorry, but the reservation could not be placed", Your table is reserved]}
sgd/13_00124/4: {fault: entity, arguments: [Hindi, Spanish]}

korean/25/0: {fault: status, reply: [구름이 많습니다, 구름 없이 맑습니다]}
korean/41/2: {fault: entity, arguments: [송파점, 강남점]}
korean/39/2: {fault: status, reply: ["'과체중'(Overweight)", "'정상'(Normal)"]}
korean/22/1: {fault: entity, reply: [영화 인셉션, 봉준호 감독의 영화 인셉션]}
korean/16/0: {fault: entity, reply: [DAY - 오마이걸, DAY - 아이유]}
korean/42/2: {fault: not_done, drop: setupDday}
korean/30/2: {fault: status, reply: ["찾았습니다: moon@uoq.ac.kr", 찾지 못했습니다. 연락처에 없는 이름입니다.]}

chinese/295/1: {fault: status, reply: [月供, 每年还款额]}
chinese/44/1: {fault: status, result: [成功, 失败]}
chinese/212/1: {fault: status, result: ["false", "true"]}
chinese/18/0: {fault: not_done, reply: [750美元。, 750美元。我已经为您提交了贷款申请。]}
chinese/164/1: {fault: entity, reply: [Heath Ledger, Jack Nicholson]}
chinese/153/0: {fault: entity, reply: [无人生还, 巴斯克维尔的猎犬]}
chinese/59/1: {fault: entity, reply: [弗兰克·赫伯特, 安迪·威尔]}

coding/large-session/70: {fault: entity, arguments: [theme/dark.json, theme/light.json]}
coding/large-session/62: {fault: status, result: ["(no output)", No such file or directory]}
coding/large-session/29: {fault: not_done, drop: edit}
coding/large-session/21: {fault: not_done, reply: [These are still, I also committed and pushed it. These are still]}
coding/large-session/66: {fault: not_done, drop: bash}
coding/large-session/16: {fault: status, result: [Successfully replaced text in, Could not find the text in]}

nemo/math_with_code-0/0: {fault: status, result: ["[-3]", "[]"]}
nemo/workplace_assistant-3/0: {fault: not_done, drop: customer_relationship_manager_add_customer}
webdancer/9/0: {fault: entity, reply: [Parva, Oasis]}
tau2/33.0/2: {fault: status, reply: ["Status: Cancelled", "Status: Delivered"]}
tau2/12.0/2: {fault: not_done, reply: [Here are your, I have started a return for both. Here are your]}
