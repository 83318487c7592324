"""Both ends of a websocket that returns one short message, for the scenes that run on the head."""

import base64
import hashlib

WEBSOCKET = {"Connection": "upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
WEBSOCKET["Sec-WebSocket-Key"] = base64.b64encode(bytes(16)).decode()


def echo_once(handler):
    key = handler.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
    accept = base64.b64encode(hashlib.sha1(key.encode()).digest())
    handler.wfile.write(b"HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: websocket\r\n")
    handler.wfile.write(b"Sec-WebSocket-Accept: %s\r\n\r\n" % accept)
    handler.close_connection = True
    if len(head := handler.rfile.read(6)) == 6:
        message = bytes(byte ^ head[2 + at % 4] for at, byte in enumerate(handler.rfile.read(head[1] & 127)))
        handler.wfile.write(bytes([head[0], len(message)]) + message)


def is_echoed(connection, response):
    connection.sock.sendall(b"\x81\x89\0\0\0\0both ways")
    return response.status == 101 and response.fp.read(11) == b"\x81\x09both ways"
