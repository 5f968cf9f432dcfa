// The conformance suite cannot authenticate. This adds the token and TLS to its requests, and prints its port.
import { readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";

const ca = readFileSync(process.env.CA);
const server = http.createServer((request, response) => {
  const headers = { ...request.headers, authorization: `Bearer ${process.env.TOKEN}` };
  if (headers.origin) headers.origin = headers.origin.replace("http:", "https:");
  const options = { method: request.method, headers, ca, servername: "localhost" };
  const onward = https.request(process.env.GATE + request.url, options, (answer) => {
    response.writeHead(answer.statusCode, answer.headers).flushHeaders();
    answer.on("error", () => response.destroy()).pipe(response);
  });
  request.pipe(onward.on("error", () => response.destroy()));
  response.on("close", () => response.writableFinished || onward.destroy());
});
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
