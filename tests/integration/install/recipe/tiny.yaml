---
recipe_version: "1"
name: tiny
model: lab/tiny-chat
container: vllm-node
mods: [mods/greeting]
command: vllm serve lab/tiny-chat --chat-template greeting.jinja
