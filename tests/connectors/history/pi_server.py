"""A stand-in for PI Web API, after its published reference. It answers GET alone."""

import http.server
import json
from datetime import datetime
from urllib.parse import parse_qs, urlsplit


class PiServer(http.server.ThreadingHTTPServer):
    """`sharing` is how maxCount applies to several streams: to `each`, `evenly` or `in turn`."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            self.server.requests.append(url.path)
            status, body = self.server.answer(url.path, parse_qs(url.query), self.headers)
            self.send_response(status)
            if status == 401:
                self.send_header("WWW-Authenticate", "Negotiate")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/piwebapi"
        self.points, self.requests, self.failures = {}, [], []
        self.servers, self.most, self.sharing, self.login = ["PI1"], 150_000, "each", None
        self.generation = 1  # of the WebIds
        self.broken = {}  # a point's failure: a status, or the count after which its answer breaks
        self.sets, self.set_of = {}, {}  # the names of each digital set's states; each point's set

    def record(self, tag, pairs):
        for time, value in pairs:
            state = {"Name": "Bad Input", "Value": 255, "IsSystem": True}
            stamp = f"{time:%Y-%m-%dT%H:%M:%S.%f}0Z"
            item = {"Timestamp": stamp, "Value": state if value is None else value}
            self.points.setdefault(tag, []).append(item | {"Good": value is not None})

    def answer(self, path, query, headers):
        if self.login and not self.login(headers["Authorization"] or ""):
            return 401, {"Message": "Authorization has been denied for this request."}
        if path == "/piwebapi/dataservers":
            return 200, {"Items": [{"Name": name, "WebId": f"S{name}"} for name in self.servers]}
        if path == "/piwebapi/dataservers/SPI1/enumerationsets":
            return 200, {"Items": [{"Name": name, "WebId": name} for name in self.sets]}
        if path == "/piwebapi/enumerationsets":
            name = query["path"][0].removeprefix("\\\\AF1\\Plant\\EnumerationSets[")[:-1]
            return (200, {"WebId": name}) if name in self.sets else (404, {})
        if path.endswith("/enumerationvalues"):
            states = enumerate(self.sets[path.split("/")[-2]])
            return 200, {"Items": [{"Name": name, "Value": number} for number, name in states]}
        if path == "/piwebapi/attributes" and (tag := query["path"][0]) in self.points:
            return 200, {"WebId": f"F{self.generation}{tag}", "TypeQualifier": self.set_of[tag]}
        if path == "/piwebapi/points":
            server, _, tag = query["path"][0].removeprefix("\\\\").partition("\\")
            if server in self.servers and tag in self.points:
                point = {"WebId": f"F{self.generation}{tag}"}
                return 200, point | {"DigitalSetName": self.set_of.get(tag, "")}
        if path == "/piwebapi/streamsets/recorded":
            return self.failures.pop(0) if self.failures else self._recorded(query)
        return 404, {"Errors": ["Not found."]}

    def _recorded(self, query):
        most, streams = int(query.get("maxCount", [1000])[0]), []
        if most > self.most:
            return 400, {"Errors": ["Parameter 'maxCount' is greater than the maximum allowed."]}
        start, end = (datetime.fromisoformat(query[name][0]) for name in ("startTime", "endTime"))
        for web_id in query["webId"]:
            tag = web_id.removeprefix(f"F{self.generation}")
            if tag not in self.points:
                return 404, {"Errors": ["Unknown or invalid WebID."]}
            if self.broken.get(tag, 0) >= 400:
                return self.broken[tag], {"Errors": ["The point is damaged."]}
            items = self.points[tag]
            items = [i for i in items if start <= datetime.fromisoformat(i["Timestamp"]) <= end]
            used = sum(len(stream["Items"]) for stream in streams)
            room = {"each": most, "evenly": most // len(query["webId"]), "in turn": most - used}
            items.sort(key=lambda item: item["Timestamp"])
            streams.append({"WebId": web_id, "Items": items[: room[self.sharing]]})
            if len(items) > self.broken.get(tag, len(items)):
                del streams[-1]["Items"][self.broken[tag] :]
                errors = ["Error occurred during writing of the output stream."]
                failure = {"WebException": {"Errors": errors, "StatusCode": 500}}
                selected = "WebException" in query["selectedFields"][0].split(";")
                return 200, {"Items": streams} | (failure if selected else {})
        return 200, {"Items": streams}
