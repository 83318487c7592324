import hashlib

from lab.engines.fake.model import write_model


def test_a_draft_and_extra_files_arrive_with_the_model_which_is_not_fetched_again(lab, owner):
    draft = lab.mirror.hub / "lab/draft"
    draft.mkdir(parents=True)
    write_model(draft)
    (draft / "words.txt").write_text("some words")
    words = {
        "url": f"{lab.mirror.url}/lab/draft/resolve/main/words.txt",
        "sha256": hashlib.sha256(b"some words").hexdigest(),
    }
    owner.sh("spark1", "echo a template > /root/chat.jinja")
    owner.set(
        spark_model_files={"words": words, "chat.jinja": "/root/chat.jinja"},
        spark_env={"WORDS": "{model_files}/words"},
        spark_vllm_args={"speculative-config": {"model": "lab/draft", "num_speculative_tokens": 2}},
    )
    owner.play()
    assert lab.mirror.requests("tiny-chat.*safetensors$") == []
    assert {request.client for request in lab.mirror.requests(".")} == {lab.address("spark1")}
    folder, named = owner.deployment("spark2")["model"]["path"], owner.variables("spark2")["WORDS"]
    assert owner.sh("spark2", f"cat {folder}/gb10-files/chat.jinja {named}") == "a template\nsome words"
    assert owner.sh("spark2", f"ls {folder}/gb10-draft/config.json")
    assert f"{folder}/gb10-draft" in owner.sh("spark1", "ps -u gb10 -ww -o args")
    lab.mirror.offline()
    assert owner.play().changed == 0
