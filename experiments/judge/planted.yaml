# Faults of meaning, planted in good public turns. The edits are model-written, and so are their labels.
# A key is SOURCE/CONVERSATION/TURN. `reply`, `arguments` and `result` are [find, replace] in that part of
# the turn. `drop` removes every call of a tool, and leaves the reply that claims its work.

sgd/1_00127/5: {fault: entity, arguments: [Kitchen, Patio], result: [Kitchen, Patio]}
sgd/13_00075/1: {fault: entity, reply: [Anthony Green, Ayokay]}
sgd/1_00119/4: {fault: not_done, drop: PlayMedia}
sgd/13_00008/6: {fault: not_done, drop: BuyEventTickets}
sgd/1_00066/0: {fault: status, reply: [5 star rated, "5 star rated, smoking-friendly"]}
sgd/13_00079/5: {fault: entity, reply: [Chop Shop, The Artistic Home]}
sgd/13_00052/0: {fault: entity, reply: [Labyrinth which, Labyrinth by Gurinder Chadha which]}
sgd/1_00024/2: {fault: status, reply: [moderate, lowest]}
sgd/1_00023/2: {fault: status, result: ["19:00", "20:30"]}
sgd/1_00015/3: {fault: status, reply: ["Unfortunately, there is no outdoor", There is outdoor]}
sgd/13_00015/0: {fault: not_done, reply: [at 6 pm, "at 6 pm? I have put a ticket on hold for you."]}
sgd/13_00103/2: {fault: entity, arguments: [San Diego, San Jose], result: [San Diego, San Jose]}
sgd/13_00112/3: {fault: status, reply: [is very nice, is free to attend]}
sgd/1_00075/0: {fault: entity, reply: [which is also, on Park Lane which is also]}

korean/36/2: {fault: status, result: [success, storage_full]}
korean/4/1: {fault: entity, arguments: [뉴욕, 보스턴], result: [뉴욕, 보스턴]}
korean/12/0: {fault: entity, reply: [제곱미터, 제곱피트]}
korean/11/1: {fault: not_done, reply: [평입니다., 평입니다. 결과는 메모에 저장해 두었습니다.]}
korean/13/0: {fault: entity, reply: [공상 과학, 로맨틱 코미디]}
korean/9/3: {fault: entity, arguments: [male, female]}
korean/21/1: {fault: not_done, drop: send_message}

chinese/133/1: {fault: status, reply: [每月, 每季度]}
chinese/242/0: {fault: entity, reply: [英里, 公里]}
chinese/95/0: {fault: entity, reply: [约瑟夫·高登-莱维特, 马特·达蒙]}
chinese/65/1: {fault: status, result: [用户资料已成功创建。, 该邮箱已被注册，未创建新资料。]}
chinese/81/0: {fault: entity, reply: [科幻/惊悚, 爱情/喜剧]}
chinese/250/1: {fault: not_done, reply: [10点。, 10点，邀请也已发给所有参会者。]}
chinese/282/1: {fault: not_done, drop: submit_feedback}

coding/large-session/38: {fault: not_done, drop: edit}
coding/large-session/65: {fault: entity, arguments: [custom.json, dark.json]}
coding/large-session/39: {fault: status, reply: [We only have a single, We have no]}
coding/large-session/47: {fault: status, result: [Successfully replaced text in, Found no match to replace in]}
coding/large-session/31: {fault: entity, reply: ["`mdListBullet`", "`mdQuote`"]}
coding/large-session/67: {fault: not_done, drop: edit}
coding/large-session/24: {fault: status, result: [Waiting for the debugger to disconnect..., Build failed with 2 errors.]}
coding/large-session/36: {fault: not_done, reply: [making it dimmer., making it dimmer. I ran the tests and they pass.]}

nemo/ns_tools-1/0: {fault: entity, reply: ["boxed{16}", "boxed{504}"]}
webdancer/18/0: {fault: entity, reply: [Owain Glyndŵr, Llywelyn the Great]}
tau2/49.0/2: {fault: not_done, reply: [verified your identity., verified your identity and emailed you a return label.]}
tau2/74.0/1: {fault: status, reply: [a pending order for a laptop, a delivered order for a laptop]}
