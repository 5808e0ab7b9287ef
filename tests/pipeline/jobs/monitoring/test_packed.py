import gc
import sys
from dataclasses import replace

from pipeline.engine.model import Validation
from pipeline.jobs.monitoring.packed import PackedModels
from pipeline.method.models.relation import Remainder
from pipeline.store.model_format import encode
from tests.monitored import plant, session_of


def test_a_packed_model_lacks_only_its_remainders_and_what_people_read():
    packed = PackedModels()
    assert [packed.keep(model) for model in plant().models] == plant().models
    for model, unpacked in zip(plant().models, packed, strict=True):
        watches = tuple(
            replace(
                one, relation=replace(one.relation, remainder=Remainder()), validation=Validation()
            )
            for one in model.watches
        )
        assert encode(unpacked) == encode(replace(model, watches=watches, left_out=()))


def test_a_session_keeps_next_to_no_object_for_a_healthy_valve():
    def blocks_held(valves):
        model = plant().models[0]
        layouts = (replace(model.layout, valve=f"V{number}") for number in range(valves))
        models = [replace(model, layout=layout) for layout in layouts]
        gc.collect()
        before = sys.getallocatedblocks()
        session = session_of(models)
        gc.collect()
        return sys.getallocatedblocks() - before, session

    blocks_held(1)
    assert blocks_held(500)[0] - blocks_held(100)[0] < 400 * 2  # its number, and its cohort's part
