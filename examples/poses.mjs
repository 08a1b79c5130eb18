// Print where everyone's nose is: npm install && node poses.mjs tcp://HOST:PORT
import { decode } from "@msgpack/msgpack";
import { Subscriber } from "zeromq";

const NOSE = 0;
const socket = new Subscriber();
socket.connect(process.argv[2]);
socket.subscribe("poses", "status");

for await (const [, payload] of socket) {
  const message = decode(payload);
  if (message.ended) break;
  for (const { id, xyz } of message.people ?? []) {
    const nose = xyz[NOSE]?.map((metres) => metres.toFixed(3)).join(" ") ?? "unknown";
    console.log(`${message.time.toFixed(2)} s, person ${id}: ${nose}`);
  }
}
socket.close();
