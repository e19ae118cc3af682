"""A TCP relay that holds what a client sends for `delay` seconds. Prints its port.

It uses threads, because an event loop's timers round up to whole milliseconds. Bytes that arrive
together leave together, so the relay adds latency and does not limit bandwidth.
"""

import json
import socket
import sys
import threading
import time
from contextlib import suppress
from queue import SimpleQueue


def spawn(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()


def chunks(source):
    with suppress(OSError):
        yield from iter(lambda: source.recv(2**18), b"")


def deliver(timed_chunks, target):
    with suppress(OSError):
        for due, chunk in timed_chunks:
            if (wait := due - time.monotonic()) > 0:
                time.sleep(wait)
            target.sendall(chunk)
        target.shutdown(socket.SHUT_WR)


def carry(client, port, delay):
    server, held = socket.create_connection(("127.0.0.1", port)), SimpleQueue()
    for end in (client, server):
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    spawn(deliver, ((0, chunk) for chunk in chunks(server)), client)
    spawn(deliver, iter(held.get, None), server)
    for chunk in chunks(client):
        held.put((time.monotonic() + delay, chunk))
    held.put(None)


def accept(listener, port, delay):
    while True:
        spawn(carry, listener.accept()[0], port, delay)


def serve(port, delay):
    listener = socket.create_server(("127.0.0.1", 0))
    spawn(accept, listener, port, delay)
    print(listener.getsockname()[1], flush=True)
    sys.stdin.read()  # Until the benchmark has gone.


if __name__ == "__main__":
    serve(**json.loads(sys.argv[1]))
