import asyncio
from unittest.mock import Mock

import uvicorn
from starlette.responses import PlainTextResponse
from uvicorn.server import ServerState

from nextbest.service.uvicorn_runner import SingleWriteProtocol


def test_a_replys_headers_and_body_leave_in_one_write():
    transport = Mock(**{"is_closing.return_value": False, "get_extra_info.return_value": None})

    async def exchange():
        config = uvicorn.Config(PlainTextResponse("whole"), ws="none", log_config=None)
        state = ServerState()
        protocol = SingleWriteProtocol(config, state, app_state={})
        protocol.connection_made(transport)
        protocol.data_received(b"GET / HTTP/1.1\r\nHost: test\r\n\r\n")
        await asyncio.gather(*state.tasks)

    asyncio.run(exchange())
    (written,) = (call.args[0] for call in transport.write.call_args_list)
    assert written.startswith(b"HTTP/1.1 200 OK\r\n")
    assert written.endswith(b"\r\n\r\nwhole")
