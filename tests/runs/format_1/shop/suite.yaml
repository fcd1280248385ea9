name: shop
tools: tools.py
cases: cases.yaml
execute: all
