"""An agent that is a LangGraph graph."""

from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from tools import cancel_order, order_status

TOOLS = [order_status, cancel_order]
model = ChatOpenAI(model="gpt-5.4-mini", streaming=True).bind_tools(TOOLS)


def think(state: MessagesState) -> dict:
    return {"messages": [model.invoke([("system", "You look after a shop's orders."), *state["messages"]])]}


builder = StateGraph(MessagesState).add_node(think).add_node("tools", ToolNode(TOOLS))
builder.add_edge(START, "think").add_conditional_edges("think", tools_condition).add_edge("tools", "think")
graph = builder.compile()


def answer(messages: list) -> str:
    return graph.invoke({"messages": messages})["messages"][-1].text
