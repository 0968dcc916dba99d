import { emit, order } from "./events.cjs";
import { reader } from "./node_events.cjs";

export default async function* report(events) {
  const read = reader();
  for await (const { type, data } of events) {
    read(type, data);
    if (order.trial && (type === "test:stdout" || type === "test:stderr")) yield data.message;
  }
  emit({ event: "complete" });
}
