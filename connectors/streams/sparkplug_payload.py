"""The parts of Sparkplug B's protobuf schema that carry readings.

No package with the whole schema installs beside ours: pysparkplug needs paho-mqtt 1, tahutils
protobuf 4, and aiospb Python 3.12.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto

# Each message's fields, as name, number and type; a type in brackets is repeated.
_SCHEMA = {
    "Payload": "timestamp 1 uint64, metrics 2 [Metric], seq 3 uint64, uuid 4 string, body 5 bytes",
    "Metric": "name 1 string, alias 2 uint64, timestamp 3 uint64, datatype 4 uint32,"
    " is_historical 5 bool, is_null 7 bool, properties 9 PropertySet, int_value 10 uint32,"
    " long_value 11 uint64, float_value 12 float, double_value 13 double, boolean_value 14 bool,"
    " string_value 15 string, template_value 18 Template",
    "Template": "metrics 2 [Metric], is_definition 5 bool",
    "PropertySet": "keys 1 [string], values 2 [PropertyValue]",
    "PropertyValue": "int_value 3 uint32, long_value 4 uint64",
}


def _payload_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="sparkplug_b.proto", syntax="proto2")
    for message, fields in _SCHEMA.items():
        described = file.message_type.add(name=message)
        for name, number, kind in map(str.split, fields.split(",")):
            label = _Field.LABEL_REPEATED if kind.startswith("[") else _Field.LABEL_OPTIONAL
            field = described.field.add(name=name, number=int(number), label=label)
            if (kind := kind.strip("[]")) in _SCHEMA:
                field.type, field.type_name = _Field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(_Field, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Payload"))


Payload = _payload_class()
