import { heading } from "../parts.js";

export default function overview() {
  return () => heading("Overview");
}
