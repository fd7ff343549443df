import { chooseDevice } from "./devices.js";
import "./machine.js";
import "./picture.js";
import "./points.js";

chooseDevice("auto");
